import json
import shutil

import pytest
from support import layouts
from support.runs import omdet, thin_config, train
from support.tiny_zoo import MODELS

from mmdet_omdet.apis.test import test as measure
from mmdet_omdet.datasets import sides
from mmdet_omdet.engine.runner import OmDetRunner
from mmdet_omdet.errors import UserError

COUNT = 12
RETINA = """
_base_ = [{base!r}]
loader = dict(_delete_=True, batch_size=2, sampler=dict(type='DefaultSampler'))
steps = [dict(type='LoadRecord'), dict(type='PackDetInputs')]
data = dict(type='OmDetMixture', pipeline=steps)
train_dataloader = dict(loader, dataset=data)
val_dataloader = dict(loader, dataset=dict(data, split='auto-val', test_mode=True))
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(_delete_=True, type='OmDetMetric')
model = dict(backbone=dict(init_cfg=None), bbox_head=dict(num_classes=2))
model['test_cfg'] = dict(score_thr=0, nms_pre=50)
optim_wrapper = dict(optimizer=dict(_delete_=True, type='AdamW', lr=0.02))
randomness = dict(seed=0)
"""


def unsplit(root, prefix='a', classes=layouts.CLASSES, count=COUNT):
    names = [layouts.write_image(root / f'{s}.jpg').name for s in layouts.stems(prefix, count)]
    layouts.write_file(root / 'labels.json', layouts.coco_json(names, classes))
    return root


@pytest.fixture(scope='module')
def home(tmp_path_factory):
    """A run that had to divide its data."""
    root = tmp_path_factory.mktemp('divided')
    train(root / 'run', unsplit(root / 'pets'), config=thin_config(root))
    return root


@pytest.fixture(scope='module')
def held_out(home):
    return json.loads((home / 'run' / 'metrics.json').read_text())['pets']['images']


def counts(model, data, **options):
    (row,) = measure(model, [data], **options).values()
    return row['images'], row.get('trained_on')


def test_all_of_a_new_set_is_tested(home, tmp_path):
    assert counts(home / 'run', unsplit(tmp_path / 'new', 'b')) == (COUNT, None)


def test_of_the_divided_set_only_unseen_images_are_tested(home, held_out, tmp_path):
    grown = unsplit(tmp_path / 'grown', count=COUNT + 3)
    assert counts(home / 'run', home / 'pets') == (held_out, None)
    assert counts(home / 'run', grown) == (held_out + 3, None)


def test_a_figure_that_includes_training_images_says_so(home, held_out, tmp_path, capsys):
    out = tmp_path / 'figures.json'
    assert omdet('test', home / 'run', '--data', home / 'pets', '--split', 'all', '--out', out) == 0
    assert json.loads(out.read_text())['pets']['trained_on'] == COUNT - held_out
    said = capsys.readouterr().err
    assert said.count(f'trained on {COUNT - held_out} of these {COUNT} images') == 1


def test_a_later_run_keeps_the_division_and_the_history(home, held_out, tmp_path, monkeypatch):
    config, start = thin_config(tmp_path), ['--from', home / 'run']
    train(tmp_path / 'second', unsplit(tmp_path / 'new', 'b'), config=config, options=start)
    monkeypatch.delattr(sides.DataSource, 'read_held_out')
    start = ['--from', tmp_path / 'second', '--shots', 1]
    row = train(tmp_path / 'third', home / 'pets', config=config, options=start)['pets']
    assert (row['images'], row.get('trained_on')) == (held_out, None)
    assert counts(tmp_path / 'third', home / 'pets', split='all') == (COUNT, COUNT - held_out)


def test_a_prompt_knows_its_images_and_few_shots_leave_the_division(home, tmp_path, capsys):
    data, options = unsplit(tmp_path / 'new', 'b'), ['--tune', 'prompt', '--shots', 1]
    options += ['--from', home / 'run']
    row = train(tmp_path / 'run', data, config=thin_config(tmp_path), options=options)['new']
    assert capsys.readouterr().err.count('has no validation split') == 1
    prompt = shutil.move(tmp_path / 'run' / 'prompt.pth', tmp_path)
    assert counts(home / 'run', data, prompt=prompt) == (row['images'], None)
    assert counts(home / 'run', data, prompt=prompt, split='all') == (COUNT, 1)


def test_validation_counts_copies_of_training_images(tmp_path):
    data = layouts.coco(tmp_path / 'pets')
    shutil.copy(data / 'train2017' / 'train2017_000.jpg', data / 'val2017' / 'val2017_001.jpg')
    assert train(tmp_path / 'run', data, config=thin_config(tmp_path))['pets']['trained_on'] == 1


@pytest.mark.parametrize('kind', ['stock', 'no tower'])
def test_fixed_classes_match_retyped_names_and_say_what_they_lack(kind, tmp_path, capsys):
    config, options = thin_config(tmp_path), []
    if kind == 'stock':
        base, changes = MODELS['retina']
        config = layouts.write_file(tmp_path / 'retina.py', RETINA.format(base=base))
        options = ['--cfg-options', *changes]
    data = unsplit(tmp_path / 'cells', classes=('RBC', 'White cell'))
    train(tmp_path / 'run', data, config=config, steps=20, options=options)

    def figures(*classes):
        unsplit(data, classes=classes)
        capsys.readouterr()
        return list(measure(tmp_path / 'run', [data], split='all')['cells']['classes'].values())

    spelled = figures('RBC', 'White cell')
    assert max(spelled) > 0
    assert figures('rbc', 'white_cell') == spelled
    assert 'lacks' not in capsys.readouterr().err
    figures('rbc', 'platelet')
    assert 'lacks, which score 0 (1): platelet' in capsys.readouterr().err
    with pytest.raises(UserError, match='none of those in cells'):
        figures('cat', 'dog')


def test_out_replaces_only_an_earlier_report(home, tmp_path):
    out = shutil.copy(home / 'run' / 'metrics.json', tmp_path)
    report = measure(home / 'run', [home / 'pets'], split='all', out=out)
    assert json.loads((tmp_path / 'metrics.json').read_text()) == report
    for path in (home / 'pets' / 'labels.json', home / 'run' / 'model.pth', home / 'thin.py'):
        before = path.read_bytes()
        with pytest.raises(UserError, match='not an earlier report'):
            measure(home / 'run', [home / 'pets'], out=path)
        assert path.read_bytes() == before


def test_an_unwritable_place_fails_before_any_work(home, monkeypatch, capsys):
    monkeypatch.setattr(OmDetRunner, '__init__', None)
    job = '--data', home / 'pets'
    assert omdet('test', home / 'run', *job, '--out', home / 'thin.py' / 'a.json') == 1
    assert omdet('train', home / 'thin.py', *job, '--work-dir', home / 'thin.py' / 'run') == 1
    assert capsys.readouterr().err.count('Cannot write in') == 2
