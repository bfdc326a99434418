import json

import pytest
from support import layouts
from support.runs import omdet

from mmdet_omdet.apis import demo_data, rank
from mmdet_omdet.formats import load_image, open_data


def test_the_generated_boxes_lie_on_things_of_their_colour(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_data, 'IMAGES', {'train': 5, 'val': 1})
    split = open_data(demo_data.write_demo_data(tmp_path)[1]).read_training()
    for record in split.records:
        image = load_image(record)
        for (x1, y1, x2, y2), label in zip(record.boxes, record.labels, strict=True):
            centre = image[int(y1 + y2) // 2, int(x1 + x2) // 2].tolist()
            assert centre == pytest.approx(demo_data.COLOURS[split.classes[label]], abs=40)


@pytest.mark.parametrize('names', [['shapes', 'colours'], ['pets']])
def test_the_demo_ranks_trains_and_draws(names, tmp_path, monkeypatch):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
    monkeypatch.setattr(demo_data, 'IMAGES', {'train': 4, 'val': 2})
    two_models = rank.read_zoo('hub')[:2]
    monkeypatch.setattr(rank, 'read_zoo', lambda _: two_models)
    own = ['--data', layouts.voc(tmp_path / 'pets')] if names == ['pets'] else []
    out = tmp_path / 'demo'
    assert omdet('demo', *own, '--out', out, '--minutes', 0.01) == 0
    assert len(json.loads((out / 'rank' / 'ranking.json').read_text())['models']) == 2
    assert list(json.loads((out / 'train' / 'metrics.json').read_text())) == names
    assert load_image(out / 'two_label_lists.png').shape[1] > 900
    assert load_image(out / 'by_name.png').shape[1] > 800
