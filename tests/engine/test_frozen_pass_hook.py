"""Training omdet_open."""

import json
import shutil
import socket
import subprocess
import sys

import pytest
from support import layouts
from support.runs import omdet, train, train_arguments
from support.tiny_owl import changes_for, save_owl

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis.loading import load_for_inference
from mmdet_omdet.datasets.transforms import RandomZoom
from mmdet_omdet.engine import frozen_pass_hook
from mmdet_omdet.models import map_memo
from mmdet_omdet.models.open.backbone import OwlBackbone
from mmdet_omdet.storage.loading import load_checkpoint

pytestmark = pytest.mark.usefixtures('float32')


@pytest.fixture(scope='module')
def start(tmp_path_factory):
    save_owl(folder := tmp_path_factory.mktemp('owl'))
    return folder


@pytest.fixture
def passes(monkeypatch, tmp_path):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
    calls, describe = [], OwlBackbone.describe
    monkeypatch.setattr(OwlBackbone, 'describe', lambda *args: calls.append(1) or describe(*args))
    return calls


def options(start, *more):
    return [
        *more,
        '--cfg-options',
        *(f'{key}={value}' for key, value in changes_for(start).items()),
    ]


def tune(work_dir, data, start, *more, steps=6):
    return train(work_dir, data, config='omdet_open', steps=steps, options=options(start, *more))


def test_training_teaches_its_labels_and_leaves_other_words_as_they_were(start, tmp_path, passes):
    data, own = layouts.yolo(tmp_path / 'pets', count=8), tmp_path / 'start'
    shutil.copytree(start, own)
    figures = tune(tmp_path / 'run', data, own, steps=40)['pets']
    assert figures['AP50'] > figures['before']['AP50'] + 0.3

    image = next(data.rglob('*.jpg'))
    tuned, untrained = OmDetInferencer(tmp_path / 'run'), OmDetInferencer(tmp_path / 'run')
    untrained.detector = load_for_inference('omdet_open', None, changes_for(own))[0]
    after, before = (model(image, ['zebra'])['predictions'][0] for model in (tuned, untrained))
    assert after['scores'] == pytest.approx(before['scores'], abs=0.01)
    assert after['bboxes'][0] == pytest.approx(before['bboxes'][0], abs=0.5)

    shutil.rmtree(own)
    assert set(OmDetInferencer(tmp_path / 'run')(image)['predictions'][0]['label_names']) == {
        'cat',
        'dog',
    }


def test_the_frozen_layers_run_once_for_an_image_even_beyond_the_memory(
    start, tmp_path, passes, monkeypatch
):
    monkeypatch.setattr(map_memo, 'MAX_BYTES', 0)
    data = layouts.yolo(tmp_path / 'pets', count=4)
    first = tune(tmp_path / 'first', data, start)
    assert len(passes) == 8
    assert tune(tmp_path / 'second', data, start) == first
    assert len(passes) == 8


def test_the_disk_keeps_to_its_limit(start, tmp_path, passes, monkeypatch):
    monkeypatch.setattr(map_memo, 'MAX_DISK_BYTES', 100_000)
    tune(tmp_path / 'run', layouts.yolo(tmp_path / 'pets', count=4), start, steps=1)
    sizes = [path.stat().st_size for path in (tmp_path / 'cache').glob('*/frozen_maps/*/*')]
    assert 20_000 < sum(sizes) <= 100_000


@pytest.mark.parametrize(('epochs_per_pass', 'is_zoomed'), [(10, False), (0.01, True)])
def test_new_views_come_only_with_time_for_them(
    start, tmp_path, monkeypatch, epochs_per_pass, is_zoomed
):
    zooms = []
    monkeypatch.setattr(frozen_pass_hook, 'EPOCHS_PER_PASS', epochs_per_pass)
    monkeypatch.setattr(RandomZoom, 'transform', lambda _, results: zooms.append(1) or results)
    tune(tmp_path / 'run', layouts.yolo(tmp_path / 'pets'), start, steps=2)
    assert bool(zooms) == is_zoomed


def test_a_run_that_is_short_of_time_stays_with_the_images_that_it_has_seen(
    start, tmp_path, passes, monkeypatch, capsys
):
    monkeypatch.setattr(frozen_pass_hook, 'NEW_IMAGES_UNTIL', -1)
    data = layouts.yolo(tmp_path / 'pets', count=12)
    arguments = ['--data', data, '--size', 96, '--minutes', 0.04, '--work-dir', tmp_path / 'run']
    assert omdet('train', 'omdet_open', *arguments, *options(start)) == 0
    assert 'There was time for 4 of the 12 training images' in capsys.readouterr().err


def test_a_prompt_for_the_untrained_model_fits_it(start, tmp_path):
    data = layouts.yolo(tmp_path / 'pets')
    tuned = tune(tmp_path / 'run', data, start, '--tune', 'prompt')['pets']
    out = ['--prompt', tmp_path / 'run/prompt.pth', '--out', tmp_path / 'figures.json']
    tested = ['--data', data, '--split', 'val', '--size', 96, *out]
    assert omdet('test', 'omdet_open', *options(start, *tested)) == 0
    figures = json.loads((tmp_path / 'figures.json').read_text())['pets']
    assert figures['AP'] == pytest.approx(tuned['AP'], abs=1e-3)
    plain, prompted = (
        load_for_inference('omdet_open', prompt, changes_for(start))[0].text_encoder
        for prompt in (None, tmp_path / 'run/prompt.pth')
    )
    assert (plain.features(['cat']) - prompted.features(['cat'])).abs().max() > 0.01


def test_two_ranks_train_in_bfloat16_and_the_run_resumes(start, tmp_path, monkeypatch):
    monkeypatch.setenv('OMDET_PRECISION', 'bfloat16')
    data = layouts.yolo(tmp_path / 'pets', count=4)
    arguments = [*train_arguments(tmp_path / 'run', data, config='omdet_open'), *options(start)]
    with socket.create_server(('127.0.0.1', 0)) as server:
        place = ['--master-addr=127.0.0.1', f'--master-port={server.getsockname()[1]}']
    launcher = ['-m', 'torch.distributed.run', *place]
    command = [*launcher, '--nproc-per-node=2', '-m', 'mmdet_omdet', *map(str, arguments)]
    subprocess.run([sys.executable, *command], check=True, timeout=300)
    assert tune(tmp_path / 'run', data, start, '--resume', steps=3)['pets']['images'] == 4
    assert load_checkpoint(tmp_path / 'run/model.pth')['meta']['iter'] == 3
