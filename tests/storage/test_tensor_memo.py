import pytest
import torch
from support.tiny_omdet import TOWER

from mmdet_omdet.models.text_tower import TextTower
from mmdet_omdet.storage.cache import cache_dir
from mmdet_omdet.storage.tensor_memo import remembered_output

CPU = torch.device('cpu')


def test_an_answer_lasts_until_the_models_files_change_or_it_is_damaged(tmp_path):
    model, answers = tmp_path / 'model', iter(torch.arange(9.0))
    model.mkdir()

    def ask(question):
        return remembered_output(str(model), question, lambda: next(answers)).item()

    assert [ask('a'), ask('b'), ask('a')] == [0, 1, 0]
    (model / 'model.safetensors').write_text('new weights')
    assert [ask('a'), ask('a')] == [2, 2]
    for memo in cache_dir().glob('text/*'):
        memo.write_bytes(b'')
    assert ask('a') == 3


def test_a_second_tower_gives_the_same_features_without_loading(monkeypatch):
    first = TextTower(TOWER)
    width, features = first.width, first.phrases(['cat', '鮫'], CPU)
    first.phrases(['one more phrase in each step'], CPU)
    assert len(list(cache_dir().glob('text/*'))) == 2

    monkeypatch.setattr(TextTower, '_load', lambda *_: pytest.fail('loaded'))
    second = TextTower(TOWER)
    assert second.width == width == 384
    assert torch.equal(second.phrases(['cat', '鮫'], CPU), features)
