"""The commands run on VOCdevkit as it is downloaded."""

import json
import runpy
import sys
from pathlib import Path

import pytest
from support import downloads, runs

TOOL = Path(__file__).parents[2] / 'tools' / 'rank_zoo.py'


@pytest.mark.parametrize(('years', 'images'), [([2007], 6), ([2007, 2012], 12)])
def test_ranking_and_training_take_trainval_of_every_year(years, images, tmp_path, monkeypatch):
    for year in years:
        kit = downloads.voc_year(tmp_path / 'data', year) / 'VOCdevkit'
    monkeypatch.chdir(tmp_path)
    options = '--target voc --zoo hub --models resnet18 --image-size 96 --out ranked'
    monkeypatch.setattr(sys, 'argv', [str(TOOL), *options.split()])
    with pytest.raises(SystemExit) as end:
        runpy.run_path(str(TOOL), run_name='__main__')
    assert end.value.code == 0
    ranking = json.loads((tmp_path / 'ranked' / 'ranking.json').read_bytes())
    assert (ranking['target']['split'], ranking['target']['images']) == ('trainval', images)
    assert ranking['leaders'] == ['resnet18']
    (metrics,) = runs.train(tmp_path / 'run', kit).values()
    assert (metrics['split'], metrics['images']) == ('test', 3)
    assert tuple(metrics['classes']) == downloads.VOC_CLASSES
