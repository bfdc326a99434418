import io
import json
import re

import cv2
import numpy as np
import pytest
from PIL import Image
from support import layouts
from support.docs import ROOT
from support.runs import omdet, train

from mmdet_omdet import OmDetInferencer


def turned_png_with_alpha(picture):
    tags, file = Image.Exif(), io.BytesIO()
    tags[0x0112] = 6
    picture.convert('RGBA').rotate(90, expand=True).save(file, 'PNG', exif=tags)
    return file.getvalue()


def deep_png(picture):
    return cv2.imencode('.png', np.asarray(picture, np.uint16)[..., ::-1] * 257)[1].tobytes()


def test_untidy_files_and_images_give_every_command_the_result_of_clean_ones(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
    clean, untidy = (layouts.yolo(tmp_path / name / 'set', ('no', '1')) for name in ('a', 'b é'))
    paths = 'train: C:\\Users\\me\\set\\train\\images\r\nval: /home/me/set/val/images\r\n'
    (untidy / 'data.yaml').write_text(f'\ufeff{paths}names: [no, 1]  \r\n', encoding='utf-8')
    for label in untidy.glob('*/labels/*'):
        rows = label.read_text().replace(' ', ';').replace('.', ',').replace('\n', ';\r\n\r\n')
        label.write_text('\ufeff' + rows, encoding='utf-8')
    for image in list(untidy.glob('*/images/*')):
        image.rename(image.with_suffix('.JPG'))
    for number, encode in enumerate((turned_png_with_alpha, deep_png)):
        for image in untidy.glob(f'*/images/*{number}.JPG'):
            image.with_suffix('.png').write_bytes(encode(Image.open(image)))
            image.unlink()

    def results(data):
        before, out = sorted(data.rglob('*')), data.parent
        assert omdet('inspect', data, '--json') == 0
        counts = json.loads(capsys.readouterr().out)
        assert (
            omdet('rank', '--target', data, '--zoo', 'hub', '--models', 'resnet18', '--out', out)
            == 0
        )
        scores = json.loads((out / 'ranking.json').read_text())['models'][0]['scores']
        metrics = train(out / 'run', data, steps=6)
        found = OmDetInferencer(out / 'run')(data / 'val')['predictions']
        capsys.readouterr()
        assert sorted(data.rglob('*')) == before
        return counts, scores, metrics, found

    counts, scores, metrics, found = results(clean)
    assert counts['splits']['train']['classes'] == {'no': 3, '1': 3}
    assert results(untidy) == (counts, pytest.approx(scores, abs=1e-5), metrics, found)


@pytest.mark.parametrize('page', ['training', 'zoo', 'existing-config'])
def test_each_page_that_takes_a_config_says_that_it_runs(page):
    assert re.search(r'is Python,? and (ranking )?runs', (ROOT / f'docs/{page}.md').read_text())


def test_under_torchrun_each_mistake_is_told_once_whichever_rank_meets_it(
    tmp_path, monkeypatch, capsys
):
    for rank, path in ((1, 'gone'), (0, 'gone'), (2, 'lost')):
        monkeypatch.setenv('TORCHELASTIC_ERROR_FILE', str(tmp_path / str(rank) / 'error.json'))
        assert omdet('inspect', tmp_path / path) == 1
    assert re.findall(r'(\w+) does not exist', capsys.readouterr().err) == ['gone', 'lost']
