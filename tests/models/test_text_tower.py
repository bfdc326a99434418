import pytest
import torch
from support.tiny_omdet import TOWER

from mmdet_omdet.models.text_tower import TextTower

CPU = torch.device('cpu')


def test_a_second_tower_gives_the_same_features_without_loading(tmp_path, monkeypatch):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path))
    first = TextTower(TOWER)
    width, features = first.width, first.phrases(['cat', '鮫'], CPU)
    entries = set(tmp_path.rglob('*'))
    first.phrases(['one more phrase in each step'], CPU)
    assert set(tmp_path.rglob('*')) == entries

    monkeypatch.setattr(TextTower, '_load', lambda *_: pytest.fail('loaded'))
    second = TextTower(TOWER)
    assert second.width == width == 384
    assert torch.equal(second.phrases(['cat', '鮫'], CPU), features)
