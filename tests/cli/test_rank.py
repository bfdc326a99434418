import errno
import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support import layouts
from support.docs import code_blocks
from support.faults import FAULTS, contents, damage_files, failing_write
from support.tiny_zoo import edit_labels, tiny_model, tiny_weights, write_target, write_zoo

from mmdet_omdet.cli.main import main
from mmdet_omdet.formats import load_image, open_data
from mmdet_omdet.ranking import iou_logme, logme, u_logme
from mmdet_omdet.ranking.features import computing as features
from mmdet_omdet.ranking.features.grids import NarrowGrids, grid_directions
from mmdet_omdet.ranking.features.joint import describe_jointly
from mmdet_omdet.ranking.features.loading import load_extractor
from mmdet_omdet.ranking.points import Points, draw_points
from mmdet_omdet.ranking.resize import Resize
from mmdet_omdet.ranking.sample import draw_sample
from mmdet_omdet.ranking.scores.head import head_score
from mmdet_omdet.ranking.scores.laterals import balanced, merge_maps
from mmdet_omdet.zoo.entries import read_zoo

TOOL = Path(__file__).parents[2] / 'tools' / 'rank_zoo.py'
ALWAYS = {'head_score', 'logme', 'u_logme', 'iou_logme', 'det_logme'}


class Project:
    """A user's folder with a target and a zoo. It counts the images that each call extracts."""

    def __init__(self, folder, monkeypatch, capsys):
        self.folder, self.capsys = folder, capsys
        self.data = write_target(folder / 'data' / 'shapes')
        self.entries = [tiny_model(folder, 'faster'), tiny_model(folder, 'retina')]
        self.extracted, self.on_batch = 0, lambda extractors: None
        monkeypatch.chdir(folder)
        monkeypatch.setenv('OMDET_CACHE', str(folder / 'cache'))
        monkeypatch.setenv('OMDET_PRECISION', 'float32')
        extract = features.describe_jointly

        def counting(extractors, images, *rest):
            self.on_batch(extractors)
            self.extracted += len(extractors) * len(images)
            return extract(extractors, images, *rest)

        monkeypatch.setattr(features, 'describe_jointly', counting)

    def arguments(self, *more):
        zoo = write_zoo(self.folder / 'zoo.yaml', self.entries)
        return ['--target', str(self.data), '--zoo', str(zoo), '--out', 'out', *map(str, more)]

    def rank(self, *more):
        self.extracted = 0
        status = main(['rank', *self.arguments(*more)])
        self.printed = self.capsys.readouterr()
        assert status == 0, self.printed.err
        return self.result()

    def result(self):
        return json.loads((self.folder / 'out' / 'ranking.json').read_bytes())

    def refusal(self, *more):
        assert main(['rank', *self.arguments(*more)]) == 1
        return self.capsys.readouterr().err


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    return Project(tmp_path, monkeypatch, capsys)


def scores(ranking):
    return {
        (model['name'], name): value
        for model in ranking['models']
        for name, value in model['scores'].items()
    }


def test_scores_are_those_of_each_image_run_alone(project, monkeypatch):
    def ignore_one(annotations):
        annotations[0]['iscrowd'] = 1

    edit_labels(project.data, ignore_one)
    monkeypatch.setattr(features, 'CPU_GROUP_BYTES', 1)
    found = scores(project.rank('--image-size', '150x80'))
    for entry in read_zoo('zoo.yaml'):
        extractor, rows, corners, centres, labels = load_extractor(entry, 'cpu'), [], [], [], []
        for record in open_data(project.data).read('train').records:
            size = {96: (120, 80), 90: (120, 80), 50: (75, 150)}[record.width]
            pixels = torch.from_numpy(cv2.resize(load_image(record), size)).permute(2, 0, 1)
            pixels = torch.nn.functional.pad(pixels, (0, -size[0] % 32, 0, -size[1] % 32))
            boxes = record.boxes[~record.ignored] * size[0] / record.width
            rows.append(extractor(pixels[None], [torch.from_numpy(boxes)], [size[::-1]]))
            low, high = boxes[:, :2] / size, boxes[:, 2:] / size
            corners.append(boxes)
            centres.append(np.hstack([(low + high) / 2, high - low]))
            labels.append(record.labels[~record.ignored])
        rows, corners, centres, labels = map(np.concatenate, (rows, corners, centres, labels))
        expected = {
            'logme': logme(rows, labels) + logme(rows, corners),
            'u_logme': u_logme(rows, centres, labels),
            'iou_logme': iou_logme(rows, centres, labels),
        }
        for name, value in expected.items():
            assert found[entry.name, name] == pytest.approx(value, abs=1e-4), name


@pytest.mark.parametrize('most', [16, 512])
def test_the_head_score_is_that_of_the_first_images_each_run_alone(project, monkeypatch, most):
    monkeypatch.setattr('mmdet_omdet.ranking.sample.HEAD_IMAGES', most)
    monkeypatch.setattr('mmdet_omdet.ranking.sample.SUBSAMPLES', 4)
    found = scores(project.rank())
    extractor, points, values = load_extractor(read_zoo('zoo.yaml')[1], 'cpu'), [], []
    shards = draw_sample(open_data(project.data).read('train'), Resize()).shards
    for seed, record in enumerate([one for shard in shards for one in shard.records][:most]):
        size = np.array([record.width, record.height])
        points.append(draw_points(record, size, seed))
        pixels = torch.from_numpy(load_image(record)).permute(2, 0, 1)[None]
        pixels = torch.nn.functional.pad(pixels, (0, -size[0] % 32, 0, -size[1] % 32))
        inputs = pixels, [torch.from_numpy(record.boxes)], [(record.height, record.width)]
        positions = torch.from_numpy(points[-1].places())[None]
        values.append(describe_jointly([extractor], *inputs, positions)[0][1:])
    maps = list(zip(*values, strict=True))
    narrow = NarrowGrids(grid_directions([np.concatenate(own[:4]) for own in maps]), 'cpu')
    kept = [part.numpy() for part in narrow([*map(torch.cat, maps)])]
    at_points = merge_maps([[own].copy for own in kept[:3]])
    expected, _ = head_score(at_points, balanced(kept[3:]), Points.joined(points), 4)
    assert found['retina', 'head_score'] == pytest.approx(expected, abs=1e-4)


def test_the_order_is_named_everywhere_and_can_be_det_logmes(project):
    for options, name, title in [
        ([], 'head_score', 'Head score'),
        (['--order-by', 'det_logme'], 'det_logme', 'Det-LogME'),
        (['--max-images', 1], 'det_logme', 'Det-LogME'),
    ]:
        ranking = project.rank(*options)
        first, second = (model['scores'][name] for model in ranking['models'])
        assert ranking['ordered_by'] == name and first >= second
        assert f'Ordered by: {title}' in project.printed.out
        assert f'Ordered by: <strong>{title}' in Path('out/report.html').read_text()
        assert Path('out/ranking.csv').read_text().endswith(f',{name}\n')
    assert 'holds images out' in ranking['models'][0]['not_applicable']['head_score']


def test_the_head_score_does_not_depend_on_the_zoo_but_on_ignored_regions(project):
    def add_crowd(annotations):
        annotations.append(annotations[0] | dict(id=999, bbox=[0, 0, 96, 64], iscrowd=1))

    alone = scores(project.rank('--models', 'retina'))['retina', 'head_score']
    assert scores(project.rank())['retina', 'head_score'] == alone
    edit_labels(project.data, add_crowd)
    assert scores(project.rank())['retina', 'head_score'] != alone
    assert project.extracted == 0


def test_results_are_printed_and_written_under_the_targets_name(project):
    before = sorted(project.data.rglob('*'))
    write_zoo(project.folder / 'zoo.yaml', project.entries)
    Path('truth.csv').write_text('model,mAP\nfaster,30\nretina,40\n')
    options = ['--zoo', 'zoo.yaml', '--truth', 'truth.csv', '--knas']
    assert main(['rank', '--target', 'shapes', *options]) == 0
    folder = Path('work_dirs/rank/shapes')
    ranking = json.loads((folder / 'ranking.json').read_bytes())
    winner = ranking['models'][0]
    assert {path.name for path in folder.iterdir()} == {
        *('ranking.json', 'ranking.csv', 'report.html', f'finetune_{winner["name"]}.py')
    }
    assert [model['rank'] for model in ranking['models']] == [1, 2]
    assert set(winner['scores']) == {*ALWAYS, 'sfda', 'knas'}
    tau = ranking['evaluation']['rankings']['head_score']['tau']['value']
    assert tau == (1 if winner['name'] == 'retina' else -1)
    printed = project.capsys.readouterr().out
    assert f'{winner["scores"]["u_logme"]:.4f}' in printed
    assert ranking['finetune']['command'] in printed
    assert sorted(project.data.rglob('*')) == before


def test_a_repeated_run_gives_the_same_without_importing_torch(project):
    first = project.rank()
    (project.folder / 'out' / 'ranking.json').unlink()
    command = [sys.executable, '-X', 'importtime', TOOL, *project.arguments()]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ' numpy\n' in run.stderr and ' torch\n' not in run.stderr
    assert project.result() == first


def test_only_new_content_is_extracted(project):
    both, project.entries = project.entries, project.entries[:1]
    project.rank('--max-images', 16)
    assert project.extracted == 16
    project.rank()
    assert project.extracted == 4
    project.entries = both
    before = scores(project.rank())
    assert project.extracted == 20

    project.data = project.data.rename(project.folder / 'moved')
    assert scores(project.rank()) == before
    assert project.extracted == 0


def test_changed_labels_pixels_and_weights_never_give_stale_scores(project, monkeypatch):
    monkeypatch.setattr('mmdet_omdet.storage.file_memo.SETTLED_SECONDS', -1)
    project.entries.pop()
    picture = project.data / 'train' / 'train0.png'
    weights = tiny_weights('faster') | {'neck.lateral_convs.0.conv.bias': torch.ones(8)}

    def relabel(annotations):
        annotations[0]['category_id'] = annotations[0]['category_id'] % 3 + 1

    def move(annotations):
        annotations[0]['bbox'][2] -= 3

    changes = [
        lambda: edit_labels(project.data, relabel),
        lambda: edit_labels(project.data, move),
        lambda: Image.new('RGB', (96, 64)).save(picture),
        lambda: torch.save({'state_dict': weights}, project.entries[0]['checkpoint']),
        lambda: monkeypatch.setenv('OMDET_PRECISION', 'bfloat16'),
    ]
    seen, extracted = [scores(project.rank())['faster', 'u_logme']], []
    for change in changes:
        change()
        seen.append(scores(project.rank())['faster', 'u_logme'])
        extracted.append(project.extracted)
    assert len(set(seen)) == len(seen)
    assert extracted[0] == 0 and max(extracted[1:3]) <= 16 and extracted[3:] == [20, 20]


def test_an_interrupted_run_resumes(project, monkeypatch):
    def interrupt(_):
        if project.extracted >= 32:
            raise KeyboardInterrupt

    project.on_batch = interrupt
    assert main(['rank', *project.arguments()]) == 130
    assert not list((project.folder / 'out').iterdir())
    project.on_batch = lambda extractors: None
    resumed = scores(project.rank())
    assert project.extracted == 2 * 4
    monkeypatch.setenv('OMDET_CACHE', str(project.folder / 'fresh'))
    assert scores(project.rank()) == pytest.approx(resumed, abs=1e-6)


@pytest.mark.parametrize(('fault', 'status', 'message'), FAULTS)
def test_a_broken_off_write_leaves_nothing_that_is_taken_as_whole(project, fault, status, message):
    def broken_off(after, *options):
        with failing_write(fault, project.folder / 'out', after):
            assert main(['rank', *project.arguments(*options)]) == status
        (line,) = project.capsys.readouterr().err.splitlines()
        assert message in line and not list(project.folder.rglob('.partial*'))

    project.entries.pop()
    project.rank()
    earlier = contents(project.folder / 'out')
    for after in (1, 3):  # The config comes first, and is the same.
        broken_off(after, '--mu', 2)
        assert contents(project.folder / 'out') == earlier


@pytest.mark.parametrize('after', [0, 9])
def test_a_full_cache_costs_only_time(project, after):
    project.entries.pop()
    with failing_write(OSError(errno.ENOSPC, 'No space'), project.folder / 'cache', after):
        expected = scores(project.rank())
    assert project.printed.err.count('will not be kept') == 1
    assert scores(project.rank()) == expected and project.extracted > 0
    assert not list(project.folder.rglob('.partial*'))


def computed(cache):
    return sorted(cache.glob('computed/*/*/*'), key=lambda path: path.stat().st_size)


def test_a_damaged_cache_is_made_again_and_moves_no_score(project):
    project.entries.pop()
    expected, cache = scores(project.rank()), project.folder / 'cache'
    damage_files(computed(cache))
    assert scores(project.rank()) == expected
    assert project.extracted == 20

    damage_files(computed(cache)[-1:], ['zeroed'])
    assert scores(project.rank('--knas')).items() > expected.items()
    assert project.extracted == 12  # the largest shard


def test_two_processes_give_the_result_of_one(project):
    broken = project.folder / 'broken.pth'
    broken.write_bytes(b'PK')
    project.entries.append(project.entries[0] | dict(name='broken', checkpoint=str(broken)))
    alone = project.rank()
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    shown = code_blocks('docs/ranking.md', 'bash')[-1].replace('node 4', 'node 2').split()
    launch = ['--master-addr', '127.0.0.1', '--master-port', str(port)]
    command = [sys.executable, '-m', 'torch.distributed.run', *launch, *shown[1:]]
    command += project.arguments()
    loopback = 'lo' if sys.platform == 'linux' else 'lo0'
    settings = dict(GLOO_SOCKET_IFNAME=loopback)
    damage_files(computed(project.folder / 'cache')[:-2])
    (project.folder / 'out' / 'ranking.json').unlink()
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count('Ordered by') == 1
    assert scores(project.result()) == pytest.approx(scores(alone), abs=1e-4)
    assert project.result()['skipped'] == alone['skipped']


def test_models_that_fail_are_skipped_with_their_reason(project):
    folder, weights = project.folder, tiny_weights('faster')
    diverged = weights | {'neck.fpn_convs.0.conv.bias': torch.full((8,), torch.nan)}
    project.entries += [
        project.entries[0] | dict(name='absent', checkpoint='absent.pth'),
        tiny_model(folder, 'faster', 'truncated'),
        tiny_model(folder, 'faster', 'foreign', {'classifier.weight': torch.ones(3, 3)}),
        tiny_model(folder, 'faster', 'diverged', diverged),
    ]
    truncated = Path(project.entries[3]['checkpoint'])
    truncated.write_bytes(truncated.read_bytes()[:5000])
    ranking = project.rank()
    reasons = {model['name']: model['reason'] for model in ranking['skipped']}
    assert {model['name'] for model in ranking['models']} == {'faster', 'retina'}
    assert 'does not exist' in reasons['absent']
    assert 'truncated' in reasons['truncated'].replace(str(truncated), '')
    assert 'no backbone weights' in reasons['foreign']
    assert 'diverge' in reasons['diverged']
    assert f'Skipped absent: {reasons["absent"]}' in project.printed.out

    message = project.refusal('--models', 'absent', 'foreign')
    assert 'no backbone weights' in message and '--zoo hub' in message


@pytest.mark.parametrize('fault', ['NaN', 'out of memory'])
def test_a_model_that_fails_midway_does_not_stop_the_others(project, fault):
    def fail(maps, boxes, image_index):
        if fault == 'NaN':
            return torch.full((len(boxes), 16), torch.nan)
        raise RuntimeError(fault)

    def break_retina(extractors):
        if project.extracted >= 32 and extractors[-1].channels == 16:
            extractors[-1].pool = fail

    project.on_batch = break_retina
    ranking = project.rank()
    assert [model['name'] for model in ranking['models']] == ['faster']
    assert fault in ranking['skipped'][0]['reason']
    assert 'only model' in ranking['verdict']


def test_a_model_listed_twice_is_run_once_and_ties_with_itself(project):
    project.entries[1] = project.entries[0] | dict(name='twin')
    ranking = project.rank()
    assert project.extracted == 20
    assert [(m['rank'], m['chance_best']) for m in ranking['models']] == [(1, 0.5), (1, 0.5)]
    assert 'faster and twin cannot be told apart' in ranking['verdict']


@pytest.mark.parametrize('layout', ['voc', 'cityscapes', 'soda', 'visdrone', 'deeplesion'])
def test_named_targets_are_ranked_as_downloaded(project, layout):
    getattr(layouts, layout)(project.folder / 'downloads' / layout)
    project.entries.pop()
    ranking = project.rank('--target', layout, '--data-root', 'downloads')
    assert ranking['target']['objects'] >= 4
    assert np.isfinite(list(scores(ranking).values())).all()


def test_a_single_class_has_every_score_but_sfda(project):
    layouts.crowdhuman(project.folder / 'data' / 'crowdhuman')
    for model in project.rank('--target', 'crowdhuman')['models']:
        assert set(model['scores']) == ALWAYS
        assert 'only one' in model['not_applicable']['sfda']


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (['--models', 'retna'], "Did you mean 'retina'"),
        (['--max-images', 0], '--max-images is 0'),
        (['--mu', 'nan'], '--mu is nan'),
        (['--order-by', 'size'], 'give head_score or det_logme'),
        (['--image-size', 'big'], 'like 640 or 1333x800'),
        (['--split', 'tset'], 'Its splits are'),
        (['--device', 'abacus'], "device 'abacus'"),
        (['--truth', 'absent.csv'], 'absent.csv'),
        (['--truth', 'truth.csv'], 'an mAP for 1 of the models'),
    ],
)
def test_a_mistake_is_named_before_any_work(project, options, message):
    Path('truth.csv').write_text('model,mAP\nfaster,0.3\nyolo,0.4\n')
    assert message in project.refusal(*options)
    assert project.extracted == 0


def test_a_target_without_boxes_is_refused(project):
    edit_labels(project.data, lambda annotations: [a.update(iscrowd=1) for a in annotations])
    assert 'no box' in project.refusal('--split', 'train')


@pytest.mark.parametrize('target', ['.', 'annotations/instances_train.json'])
def test_the_default_output_never_lands_in_the_data(project, monkeypatch, target):
    monkeypatch.chdir(project.data)
    assert main(['rank', '--target', target, '--zoo', 'hub']) == 1
    assert 'Give --out' in project.capsys.readouterr().err
    assert not Path('work_dirs').exists()


def test_hub_models_are_ranked_on_real_images(project, shared_data):
    options = ['--zoo', 'hub', '--models', 'resnet18', 'mobilenetv3_large', '--image-size', 160]
    ranking = project.rank('--target', shared_data / 'bccd', '--max-images', 24, *options)
    assert not ranking['skipped']
    # Any ImageNet backbone tells the three kinds of blood cell apart.
    assert all(model['scores']['sfda'] > 0.9 for model in ranking['models'])
    assert all(model['scores']['iou_logme'] > 0 for model in ranking['models'])
    assert all(model['scores']['head_score'] > 0.3 for model in ranking['models'])


def test_the_manuals_commands_rank_and_fine_tune(project):
    first, fine_tune, _ = map(shlex.split, code_blocks('docs/ranking.md', 'bash'))
    write_target(Path('path/to/data'), 4)
    Path('truth.csv').write_text(*code_blocks('docs/ranking.md', 'csv'))
    zoo = [tiny_model(project.folder, 'retina', name) for name in ('resnet18', 'resnet50')]
    # The last --zoo counts, and spares this test the hub's seven models.
    options = ['--zoo', str(write_zoo(Path('zoo.yaml'), zoo)), '--truth', 'truth.csv']
    assert main([*first[1:], *options]) == 0
    printed = project.capsys.readouterr().out.replace(f'{Path.cwd()}/', '')
    command = shlex.join(fine_tune).replace('TARGET', 'data').replace('MODEL', 'resnet18')
    assert '0.470' in printed and printed.endswith(f'{command}\n')


def test_the_manuals_python_examples_run(project):
    zoo = write_zoo(project.folder / 'zoo.yaml', project.entries)
    for code in code_blocks('docs/ranking.md', 'python'):
        exec(code.replace('path/to/data', str(project.data)).replace("'hub'", repr(str(zoo))), {})
    winner, *figures = project.capsys.readouterr().out.splitlines()
    assert winner.split()[0] in ('faster', 'retina')
    assert np.isfinite(np.loadtxt(figures)).sum() == 4
