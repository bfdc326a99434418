import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import layouts, scenes
from support.docs import code_blocks
from support.faults import FAULTS, contents, failing_write

from mmdet_omdet.cli.main import main
from mmdet_omdet.formats import load_image


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / 'here').mkdir()
    monkeypatch.chdir(tmp_path / 'here')


@pytest.fixture
def inspect(capsys):
    def run(*arguments):
        assert main(['inspect', *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run


def test_json_has_the_counts_of_each_split_and_writes_nothing(inspect, tmp_path):
    root = layouts.crowdhuman(tmp_path / 'data')
    counts = dict(images=3, boxes=6, ignored=3, dropped=0, classes=dict(person=6))
    expected = dict(format='crowdhuman', splits=dict(train=counts, val=counts))
    assert json.loads(inspect(root, '--json')) == expected
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ('path', 'format', 'images', 'boxes', 'ignored', 'dropped', 'classes'),
    [
        ('bccd', 'voc', 364, 4886, 0, 2, 3),
        ('aquarium', 'yolo', 638, 4815, 0, 2, 7),
        ('visdrone', 'visdrone', 34, 2012, 20, 0, 10),
        ('voc100', 'voc', 100, 235, 38, 0, 20),
        ('voc100/gts/yolo_format', 'yolo', 100, 273, 0, 0, 20),
        ('tiny_coco', 'coco', 100, 842, 10, 0, 80),
        ('annotation_samples/crowdhuman.odgt', 'crowdhuman', 1, 6, 1, 0, 1),
        ('annotation_samples/DL_info.csv', 'deeplesion', 152, 158, 0, 0, 9),
        ('annotation_samples/lvis_val_100.json', 'lvis', 100, 977, 0, 0, 1230),
        ('annotation_samples/refdrone_mdetr.json', 'mdetr', 99, 405, 0, 0, 43),
        ('annotation_samples/odvg.jsonl', 'odvg', 4, 11, 0, 0, 83),
    ],
)
def test_real_data_sets_have_their_known_counts(
    path, format, images, boxes, ignored, dropped, classes, inspect, shared_data
):
    result = json.loads(inspect(shared_data / path, '--json'))
    splits = [split for name, split in result['splits'].items() if name != 'trainval']
    sums = [
        sum(split[key] for split in splits) for key in ('images', 'boxes', 'ignored', 'dropped')
    ]
    assert (result['format'], sums) == (format, [images, boxes, ignored, dropped])
    assert len({name for split in splits for name in split['classes']}) == classes


def test_a_folder_of_annotation_files_without_images_is_counted(inspect, tmp_path):
    root = layouts.odvg(layouts.crowdhuman(tmp_path / 'data'))
    for folder in ('images', 'Images'):
        shutil.rmtree(root / folder, ignore_errors=True)
    splits = json.loads(inspect(root, '--json'))['splits']
    assert [split['boxes'] for split in splits.values()] == [6, 6, 6]
    assert 'annotations alone' in inspect(root)


def test_the_report_has_histograms_and_a_sheet_with_the_images(inspect, tmp_path):
    lines = [line.split() for line in inspect(layouts.voc(tmp_path / 'pets')).splitlines()]
    assert ['pets:', 'voc', 'format'] in lines
    assert ['trainval', '6', '12', '0', '0'] in lines
    assert ['cat', '3', '3', '6', '3', '#' * 24] in lines
    assert ['16', 'to', '32', '3', '3', '6', '3', '#' * 24] in lines
    assert ['No', 'problems', 'found.'] in lines
    sheet = load_image(Path('work_dirs/inspect/pets.jpg'))
    assert sheet[130, 120, ::-1] == pytest.approx(layouts.COLOURS[0], abs=20)


def test_identical_images_in_two_splits_are_named(inspect, tmp_path):
    root = layouts.yolo(tmp_path / 'data')
    shutil.copy(root / 'train/images/train_001.jpg', root / 'val/images/val_002.jpg')
    assert 'Identical images in train and val (1): train_001.jpg = val_002.jpg.' in inspect(root)


def test_near_duplicates_in_two_splits_are_named(inspect, tmp_path, monkeypatch):
    root, clip = tmp_path / 'data', scenes.frames(0, 2)
    first = {f'{i}.jpg': scenes.scene(i) for i in range(1, 6)}
    scenes.write(root, first | {'a.jpg': clip[0], 'walk_frame1.jpg': scenes.scene(6)})
    second = {'7.jpg': scenes.scene(7), 'x.png': first['3.jpg'][:, ::-1], 'z.jpg': clip[1]}
    scenes.write(root, second | {'walk_frame9.jpg': scenes.scene(8)}, 'val')
    by_name = 'walk_frame1.jpg ~ walk_frame9.jpg'
    line = f'val with a near-duplicate in train (3): {by_name}, 3.jpg ~ x.png, a.jpg ~ z.jpg.'
    assert line in inspect(root)
    monkeypatch.setattr('mmdet_omdet.apis.inspect.QUICK_IMAGES', 5)
    report = inspect(root)
    assert f'(1): {by_name}.' in report and 'by name only' in report
    assert line in inspect(root, '--decode')


def test_images_that_training_would_leave_out_are_named(inspect, tmp_path):
    strips = {f'{i}.png': scenes.scene(i, 600, 5) for i in range(2)}
    scenes.write(tmp_path / 'data', strips)
    scenes.write(tmp_path / 'data', {'2.png': scenes.scene(2)}, 'val')
    report = inspect(tmp_path / 'data')
    assert re.search(r'train: Images too narrow.* \(2\): 0.png, 1.png', report)
    assert 'Training cannot start' in report


def test_a_seeded_validation_split_is_announced(inspect, tmp_path):
    assert 'has no validation split' in inspect(layouts.yolo(tmp_path / 'a', splits=['train']))


def test_images_kept_elsewhere_are_given_with_an_option(inspect, tmp_path):
    root = layouts.voc(tmp_path / 'data')
    (root / 'JPEGImages').rename(tmp_path / 'disk')
    assert 'No problems found' in inspect(root, '--images', tmp_path / 'disk', '--out', 'sheets')
    assert Path('sheets/data.jpg').is_file()


@pytest.mark.parametrize('path', ['.', 'annotations/instances_val2017.json'])
def test_the_sheet_is_never_written_into_the_data_folder(path, inspect, tmp_path, monkeypatch):
    root = layouts.coco(tmp_path / 'data')
    monkeypatch.chdir(root)
    monkeypatch.setattr('tempfile.tempdir', str(tmp_path / 'here'))
    before = sorted(root.rglob('*'))
    assert Path(inspect(path).split('Contact sheet: ')[1].strip()).is_file()
    assert sorted(root.rglob('*')) == before


@pytest.mark.parametrize(('fault', 'status', 'message'), FAULTS)
def test_a_broken_off_sheet_keeps_the_last_one(inspect, tmp_path, capsys, fault, status, message):
    root = layouts.voc(tmp_path / 'pets')
    inspect(root)
    earlier = contents(Path('work_dirs/inspect'))
    with failing_write(fault, Path.cwd()):
        assert main(['inspect', str(root)]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and contents(Path('work_dirs/inspect')) == earlier


def test_the_manuals_command_and_python_run(inspect):
    layouts.voc(Path('data/bccd'))
    (command,) = code_blocks('docs/data.md', 'bash')
    assert main(command.replace('PATH', 'data/bccd').split()[1:]) == 0
    variables = {}
    exec(*code_blocks('docs/data.md', 'python'), variables)
    assert sorted(variables['names']) == ['cat', 'dog'] and variables['boxes'].shape == (2, 4)


def test_the_manuals_json_is_that_of_bccd(inspect, shared_data):
    shown = json.loads(*code_blocks('docs/data.md', 'json'))
    found = json.loads(inspect(shared_data / 'bccd', '--json'))
    assert shown == found | {'splits': {'val': found['splits']['val']}}


def test_a_name_cannot_steer_the_terminal(inspect, tmp_path):
    report = inspect(layouts.coco(tmp_path / 'data', ['\x1b[2Jcat', '犬']))
    assert '\x1b' not in report and '犬' in report


def test_a_mistake_ends_in_one_line(tmp_path, capsys):
    assert main(['inspect', str(tmp_path / 'typo')]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_an_out_that_cannot_be_written_is_refused_before_the_data_is_read(tmp_path, capsys):
    file = layouts.write_file(tmp_path / 'file', '')
    assert main(['inspect', str(tmp_path / 'typo'), '--out', str(file)]) == 1
    assert 'Cannot write in' in capsys.readouterr().err


def test_inspect_does_not_import_torch(tmp_path):
    script = (
        'import sys; from mmdet_omdet.cli.main import main; '
        "sys.exit(main(['inspect', sys.argv[1]]) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, '-c', script, layouts.voc(tmp_path / 'data')], check=True)


def test_a_reader_that_leaves_early_is_no_error(tmp_path):
    command = [sys.executable, '-m', 'mmdet_omdet', 'inspect', layouts.voc(tmp_path / 'data')]
    for unbuffered in ('', '1'):
        streams = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        settings = os.environ | dict(PYTHONUNBUFFERED=unbuffered)
        with subprocess.Popen(command, env=settings, **streams) as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b'', 141)
