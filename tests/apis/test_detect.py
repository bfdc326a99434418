import json
import os
import re
import shutil
import signal
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image
from support import layouts
from support.faults import FAULTS, failing_write
from support.runs import omdet

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis import inferencer as inferencing
from mmdet_omdet.apis.detect import detect
from mmdet_omdet.apis.detection_folder import JOURNAL, DetectionFolder
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import load_image
from mmdet_omdet.models.interface import WordDetector

pytestmark = pytest.mark.usefixtures('float32')
EVERYTHING = dict(score_thr=0, batch_size=2)


@pytest.fixture(scope='module')
def inferencer(trained):
    return OmDetInferencer(trained / 'run')


@pytest.fixture
def image(trained):
    return trained / 'marks' / 'val' / 'images' / 'val_000.jpg'


@pytest.fixture
def photos(tmp_path):
    """Five images of different shapes, so that a batch's padding depends on its members."""
    for n, name in enumerate(['a.jpg', 'a.png', 'b.jpg', 'c.jpg', 'x/a.jpg']):
        layouts.write_image(tmp_path / 'photos' / name, layouts.picture().resize((96, 30 + 15 * n)))
    return tmp_path / 'photos'


def detections(folder):
    return json.loads((folder / 'detections.json').read_text(encoding='utf-8'))


def results(folder):
    files = [folder / 'detections.json', *folder.glob('vis/*')]
    return {file.name: file.read_bytes() for file in files}


@contextmanager
def watched(after=None, event=None):
    """The images that reach the model. Once ``after`` of them have, ``event`` happens."""
    seen, predict = [], WordDetector.predict

    def watching(self, batch):
        if len(seen) == after:
            event()
        seen.extend(Path(sample.img_path).name for sample in batch['data_samples'])
        return predict(self, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WordDetector, 'predict', watching)
        yield seen


def crash():
    raise RuntimeError('out of memory')


@pytest.mark.parametrize(
    ('event', 'ending'),
    [
        pytest.param(lambda: signal.raise_signal(signal.SIGINT), 130, id='Ctrl-C'),
        pytest.param(lambda: signal.raise_signal(signal.SIGTERM), SystemExit, id='SIGTERM'),
        pytest.param(crash, RuntimeError, id='crash'),
    ],
)
def test_a_stopped_run_keeps_its_detections_and_a_repeat_ends_like_a_whole_one(
    trained, inferencer, photos, tmp_path, capsys, event, ending
):
    detect(inferencer, [photos], tmp_path / 'whole', **EVERYTHING)
    out = tmp_path / 'out'
    command = ['detect', trained / 'run', photos, '--score-thr', 0, '--batch-size', 2, '--out', out]
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with watched(2, event):
            status = omdet(*command)
    except (SystemExit, RuntimeError) as error:
        status = type(error)
    finally:
        signal.signal(signal.SIGINT, usual)
    message = capsys.readouterr().err
    assert status == ending
    assert message.count('partial') == message.count('2 of the 5 images. Repeat the same') == 1
    assert ('b.jpg' in message) == (ending is RuntimeError)
    assert detections(out) == [
        r for r in detections(tmp_path / 'whole') if '/photos/a.' in r['image']
    ]

    with watched() as seen:
        assert omdet(*command) == 0
    assert seen == ['b.jpg', 'c.jpg', 'a.jpg']
    assert results(out) == results(tmp_path / 'whole')
    assert not (out / 'earlier').exists()


def test_an_image_on_which_the_model_fails_holds_up_no_other(
    trained, photos, tmp_path, monkeypatch, capsys
):
    predict = WordDetector.predict

    def choking(self, batch):
        if any(sample.img_path.endswith('b.jpg') for sample in batch['data_samples']):
            crash()
        return predict(self, batch)

    monkeypatch.setattr(WordDetector, 'predict', choking)
    options = '--score-thr', 0, '--batch-size', 2, '--out', tmp_path / 'out'
    assert omdet('detect', trained / 'run', photos, *options) == 1
    assert re.search(r'error: .*b.jpg.*out of memory.*\n.*other 4 images', capsys.readouterr().err)
    done = {Path(row['image']).relative_to(photos) for row in detections(tmp_path / 'out')}
    assert done == {*map(Path, ['a.jpg', 'a.png', 'c.jpg', 'x/a.jpg'])}


def test_a_killed_run_goes_on_from_its_last_whole_batch(inferencer, photos, tmp_path):
    whole, out = tmp_path / 'whole', tmp_path / 'out'
    with watched(4, lambda: shutil.copytree(whole, out)):  # what SIGKILL would leave
        detect(inferencer, [photos], whole, pictures=False, **EVERYTHING)
    os.truncate(out / JOURNAL, (out / JOURNAL).stat().st_size - 9)
    layouts.write_file(out / '.partial-0.json', '[')
    with watched() as seen:
        assert detect(inferencer, [photos], out, pictures=False, **EVERYTHING) == len(
            detections(out)
        )
    assert seen == ['b.jpg', 'c.jpg', 'a.jpg']
    assert results(out) == results(whole)
    assert not list(out.glob('.partial-*'))


@pytest.mark.parametrize(('fault', 'status', 'message'), FAULTS)
def test_a_run_that_breaks_off_in_a_picture_leaves_whole_files_and_draws_the_rest_later(
    trained, inferencer, photos, tmp_path, capsys, fault, status, message
):
    out = tmp_path / 'out'
    with failing_write(fault, out, after=2):
        assert omdet('detect', trained / 'run', photos, '--out', out) == status
    assert message in capsys.readouterr().err
    assert detections(out)
    assert 2 <= len([load_image(path) for path in out.glob('vis/*')]) < 5
    for folder in (out, tmp_path / 'whole'):
        detect(inferencer, [photos], folder)
    assert results(out) == results(tmp_path / 'whole')


def other_weights(run):
    inferencer = OmDetInferencer(run)
    list(inferencer.model.parameters())[-1].data += 0.01
    return inferencer


def other_prompt(run):
    inferencer = OmDetInferencer(run)
    inferencer.detector.text_encoder.table[0, 0] += 0.1
    return inferencer


@pytest.mark.parametrize(
    'change',
    [
        other_weights,
        other_prompt,
        pytest.param(lambda run: OmDetInferencer(run, size=128), id='size'),
        dict(labels=['dog']),
        dict(labels=['cat'], caption='a cat'),
        dict(score_thr=0.2),
        dict(blocks=True),
        dict(pictures=False),
    ],
    ids=lambda change: getattr(change, '__name__', None) or '-'.join(change),
)
def test_other_settings_reuse_nothing_and_keep_the_earlier_results_apart(
    trained, inferencer, image, tmp_path, capsys, change
):
    detect(inferencer, [image], tmp_path, labels=['cat'])
    earlier = results(tmp_path)
    model, options = (change(trained / 'run'), {}) if callable(change) else (inferencer, change)
    with watched() as seen:
        detect(model, [image], tmp_path, **dict(labels=['cat']) | options)
    assert seen == [image.name]
    assert results(tmp_path / 'earlier' / '1') == earlier
    assert f'moved to {tmp_path / "earlier" / "1"}' in capsys.readouterr().err
    assert len(list(tmp_path.glob('vis/*'))) == options.get('pictures', 1) + ('blocks' in options)


def test_only_changed_and_new_images_are_run_again(inferencer, photos, tmp_path):
    out = tmp_path / 'out'
    detect(inferencer, [photos], out, score_thr=0, batch_size=1)
    layouts.write_image(photos / 'b.jpg', Image.new('RGB', (80, 80), 'blue'))
    layouts.write_image(photos / 'new.jpg')
    with watched() as seen:
        detect(inferencer, [photos], out, score_thr=0, batch_size=1)
    assert seen == ['b.jpg', 'new.jpg']
    detect(inferencer, [photos], tmp_path / 'fresh', score_thr=0, batch_size=1)
    assert results(out) == results(tmp_path / 'fresh')
    assert not (out / 'earlier').exists()


def test_a_run_on_fewer_images_keeps_the_results_of_the_others(inferencer, photos, tmp_path):
    out = tmp_path / 'out'
    detect(inferencer, [photos], out, **EVERYTHING)
    earlier = results(out)
    layouts.write_file(out / 'vis' / 'notes.txt', "the user's own")
    with watched() as seen:
        detect(inferencer, [photos / 'b.jpg'], out, **EVERYTHING)
    assert not seen
    assert results(out / 'earlier' / '1') == earlier
    assert set(results(out)) == {'detections.json', 'b.jpg', 'notes.txt'}
    assert {row['image'] for row in detections(out)} == {str(photos / 'b.jpg')}


def test_a_killed_runs_detections_are_written_out_when_another_takes_its_folder(
    inferencer, photos, tmp_path
):
    out = tmp_path / 'out'
    with watched(2, lambda: shutil.copytree(tmp_path / 'first', out)):
        detect(inferencer, [photos], tmp_path / 'first', pictures=False, **EVERYTHING)
    detect(inferencer, [photos / 'b.jpg'], out)
    assert len({row['image'] for row in detections(out / 'earlier' / '1')}) == 2


@pytest.mark.parametrize('has_journal', [True, False], ids=['edited', 'from 0.3.0'])
def test_a_detections_file_that_is_not_the_runs_own_is_kept(
    inferencer, image, tmp_path, has_journal
):
    detect(inferencer, [image], tmp_path)
    first = results(tmp_path)
    layouts.write_file(tmp_path / 'detections.json', '["corrected"]')
    if not has_journal:
        (tmp_path / JOURNAL).unlink()
    detect(inferencer, [image], tmp_path)
    assert results(tmp_path / 'earlier' / '1') == first | {'detections.json': b'["corrected"]'}
    assert results(tmp_path) == first


def test_an_image_that_crashes_its_decoder_costs_no_other(
    inferencer, photos, tmp_path, monkeypatch
):
    def failing(path):
        return crash() if path.name == 'b.jpg' else load_image(path)

    monkeypatch.setattr(inferencing, 'load_image', failing)
    with pytest.raises(UserError, match='b.jpg could not be prepared.*out of memory'):
        detect(inferencer, [photos], tmp_path / 'out', **EVERYTHING)
    assert len({row['image'] for row in detections(tmp_path / 'out')}) == 4


def test_detections_do_not_pile_up_in_memory(image, tmp_path):
    rows = [dict(image='a', label='cat', score=0.5, box=box) for box in np.eye(100, 4).tolist()]
    images = [image.with_name(f'{number}.jpg') for number in range(60)]
    folder = DetectionFolder(tmp_path, 'settings', images)
    folder.begin([])
    tracemalloc.start()
    for index in range(len(images)):
        folder.add(index, [dict(row, box=list(row['box'])) for row in rows], [])
    assert folder.write() == 6000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20 + 800_000  # The digest reads a megabyte at a time.


def test_two_runs_do_not_share_a_folder(inferencer, image, tmp_path):
    with FileLock(tmp_path / '.detect.lock'), pytest.raises(UserError, match='Another run'):
        detect(inferencer, [image], tmp_path)


@pytest.mark.parametrize('arguments', [['detect', 'absent.pth', '.'], ['export', 'absent.pth']])
def test_an_unwritable_output_is_refused_before_the_model_is_read(tmp_path, capsys, arguments):
    file = layouts.write_file(tmp_path / 'file', 'no folder')
    assert omdet(*arguments, '--out', file / 'out.onnx') == 1
    assert f'Cannot write in {file}' in capsys.readouterr().err


def test_equal_names_and_a_broken_file_lose_no_result(trained, image, tmp_path, capsys):
    for name in ('a/photo.jpg', 'b/photo.jpg', 'b/photo.png'):
        layouts.write_image(tmp_path / 'in' / name)
    layouts.write_file(tmp_path / 'in' / 'a' / 'broken.jpg', 'no image')
    labels = layouts.write_file(tmp_path / 'labels.txt', '\ufeffSt. John, red \r\n\r\n')
    assert (
        omdet(
            'detect',
            trained / 'run',
            tmp_path / 'in',
            '--labels-file',
            labels,
            '--score-thr',
            0,
            '--out',
            tmp_path,
        )
        == 1
    )
    assert 'broken.jpg' in capsys.readouterr().err
    assert len(list((tmp_path / 'vis').iterdir())) == 3
    assert len({(row['image'], row['label']) for row in detections(tmp_path)}) == 3
    assert detections(tmp_path)[0]['label'] == 'St. John, red'


def test_a_second_run_does_not_detect_in_the_pictures_of_the_first(inferencer, image, tmp_path):
    shutil.copy(image, tmp_path)
    for score in (0.1, 0.2, 0.3):
        detect(inferencer, [tmp_path], tmp_path / 'found', score_thr=score)
    assert [path.name for path in (tmp_path / 'found' / 'vis').iterdir()] == [image.name]
