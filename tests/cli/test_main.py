import json

import pytest
from support import layouts
from support.runs import omdet, train


def test_untidy_files_give_every_command_the_result_of_clean_ones(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
    clean, untidy = (layouts.yolo(tmp_path / name / 'set', ('no', '1')) for name in ('a', 'b é'))
    paths = 'train: C:\\Users\\me\\set\\train\\images\r\nval: /home/me/set/val/images\r\n'
    (untidy / 'data.yaml').write_text(f'\ufeff{paths}names: [no, 1]  \r\n', encoding='utf-8')
    for label in untidy.glob('*/labels/*'):
        rows = label.read_text().replace(' ', ';').replace('.', ',').replace('\n', ';\r\n\r\n')
        label.write_text('\ufeff' + rows, encoding='utf-8')
    for image in list(untidy.glob('*/images/*')):
        image.rename(image.with_suffix('.JPG'))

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
        capsys.readouterr()
        assert sorted(data.rglob('*')) == before
        return counts, scores, metrics

    counts, scores, metrics = results(clean)
    assert counts['splits']['train']['classes'] == {'no': 3, '1': 3}
    assert results(untidy) == (counts, pytest.approx(scores, abs=1e-5), metrics)
