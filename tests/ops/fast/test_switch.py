"""The main jobs with the fast paths and without."""

import json
import sys

import pytest
import torch
from support import runs
from support.tiny_omdet import predict, sample, tiny_model
from support.tiny_zoo import tiny_model as tiny_detector
from support.tiny_zoo import write_target, write_zoo

from mmdet_omdet.ops.fast import winograd_layer


class Watched:
    """Notes the private names that this package takes from a namespace of torch."""

    def __init__(self, namespace, taken):
        self.namespace, self.taken = namespace, taken

    def __getattr__(self, name):
        caller = sys._getframe(1).f_globals['__name__']
        if name.startswith('_') and caller.startswith('mmdet_omdet'):
            self.taken.append(name)
        return getattr(self.namespace, name)


@pytest.fixture
def both_ways(monkeypatch, tmp_path):
    """Runs a job that writes into a folder, first fast and then plainly."""
    taken = []
    monkeypatch.setattr(torch.ops, 'mkldnn', Watched(torch.ops.mkldnn, taken))
    monkeypatch.setattr(torch, 'cpu', Watched(torch.cpu, taken))
    for name in ('FEWEST_CELLS', 'FEWEST_VALUES'):  # Tiny maps take Winograd's way too.
        monkeypatch.setattr(winograd_layer, name, 1)

    def run(job):
        results = []
        for switch, precision in (('1', 'float32'), ('0', '')):
            monkeypatch.setenv('OMDET_FAST', switch)
            monkeypatch.setenv('OMDET_PRECISION', precision)
            taken.clear()
            results.append(job(tmp_path / switch))
            assert bool(taken) == (switch == '1'), taken
        return results

    return run


def read(path):
    return json.loads(path.read_bytes())


def test_ranking(both_ways, tmp_path):
    target = write_target(tmp_path / 'shapes')
    zoo = write_zoo(
        tmp_path / 'zoo.yaml', [tiny_detector(tmp_path, n) for n in ('faster', 'retina')]
    )

    def scores(out):
        assert runs.omdet('rank', '--target', target, '--zoo', zoo, '--out', out) == 0
        models = read(out / 'ranking.json')['models']
        return {(m['name'], name): value for m in models for name, value in m['scores'].items()}

    fast, plain = both_ways(scores)
    assert len(plain) >= 10 and fast != plain
    assert fast == pytest.approx(plain, rel=1e-3, abs=1e-3)


def test_training(both_ways, trained):
    start = torch.load(trained / 'run' / 'model.pth')['state_dict']
    name = 'backbone.body.layer2.0.conv2.weight'

    def change(out):
        runs.train(out, trained / 'pets', options=['--from', trained / 'run', '--seed', 0])
        return torch.load(out / 'model.pth')['state_dict'][name] - start[name]

    fast, plain = both_ways(change)
    assert (fast - plain).norm() < 0.05 * plain.norm()


def test_testing(both_ways, trained, capsys):
    def figures(_):
        capsys.readouterr()
        assert runs.omdet('test', trained / 'run', '--data', trained / 'pets') == 0
        return capsys.readouterr().out

    fast, plain = both_ways(figures)
    assert fast == plain and 'AP' in plain


def test_detection(both_ways, trained):
    def rows(out):
        assert runs.omdet('detect', trained / 'run', trained / 'pets', '--out', out) == 0
        return read(out / 'detections.json')

    fast, plain = both_ways(rows)
    assert plain
    for ours, theirs in zip(fast, plain, strict=True):
        assert ours == {key: pytest.approx(value, abs=0.02) for key, value in theirs.items()}


def test_without_the_fast_paths_every_hook_fires_on_the_models_own_layers(monkeypatch):
    monkeypatch.setenv('OMDET_FAST', '0')
    model, seen = tiny_model({'roi_head.text_encoder': dict(tower=None, tower_dim=32)}), set()
    layers = set(model.backbone.body.layer2[0].children())
    for layer in layers:
        layer.register_forward_hook(lambda module, *_: seen.add(module))
    predict(model, sample(['cat']))
    assert seen == layers
    assert not any('forward' in vars(module) for module in model.modules())


def test_a_misspelt_switch_is_refused(monkeypatch, trained, tmp_path, capsys):
    monkeypatch.setenv('OMDET_FAST', 'off')
    assert runs.omdet('detect', trained / 'run', trained / 'pets', '--out', tmp_path) == 1
    assert "OMDET_FAST is 'off'; set it to 0 or 1" in capsys.readouterr().err
