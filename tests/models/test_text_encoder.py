import pytest
import torch
import torch.nn.functional as F
from support.tiny_omdet import CLIP_TOWER, TOWER, shared_tower

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.task import Task
from mmdet_omdet.models.text_encoder import TextEncoder

CPU = torch.device('cpu')


def encoder(tower=TOWER):
    made = TextEncoder(tower, dim=16, num_heads=2, tower_dim=shared_tower(TOWER).width)
    made.tower = shared_tower(tower)
    return made.eval()


def task(*phrases):
    return Task(0, phrases, tuple(range(len(phrases))))


def own(*names):
    return dict(zip(names, names, strict=True))


@torch.no_grad()
def test_labels_never_see_each_other_but_task_tokens_do():
    both = encoder()([task('cat', 'dog'), task('cat', 'a long name of a bus', 'owl')])
    torch.testing.assert_close(both.labels[0, 0], both.labels[1, 0])
    assert not torch.allclose(both.tokens[0, 0], both.tokens[1, 0], atol=1e-3)


def test_a_clip_tower_gives_the_features_that_transformers_gives():
    from transformers import AutoTokenizer, OwlViTTextModel

    names = ['cat', 'fire hydrant']
    tokens = AutoTokenizer.from_pretrained(CLIP_TOWER)(names, padding=True, return_tensors='pt')
    pooled = OwlViTTextModel.from_pretrained(CLIP_TOWER)(**tokens).pooler_output
    ours = shared_tower(CLIP_TOWER).phrases(['cat', 'fire_hydrant'], CPU)
    torch.testing.assert_close(ours, F.layer_norm(pooled, (512,)), atol=1e-4, rtol=0)


def test_text_beyond_the_towers_context_is_not_cut():
    tower, start = shared_tower(CLIP_TOWER), 'a very ' * 10
    cat, dog = tower.phrases([start + 'cat', start + 'dog'], CPU)
    assert not torch.allclose(cat, dog, atol=1e-2)
    assert len(tower.tokens(start + 'cat', CPU)) > 21


def test_names_that_the_tower_cannot_tell_apart_stay_apart():
    text = encoder()
    text.adopt([own('A', 'a')])
    features = F.normalize(text.features(['A', 'a', '鮫', '鯨']), dim=1)
    assert (features @ features.T).triu(1).max() < 0.9


def test_known_labels_need_no_tower_after_loading():
    saved = encoder()
    saved.adopt([{'RBC': 'red blood cell'}])
    loaded = encoder('no-such-folder/no/tower')
    loaded.load_state_dict(saved.state_dict())
    assert loaded.labels == {'RBC': 'red blood cell'}
    assert torch.equal(loaded.features(['red blood cell']), saved.features(['red blood cell']))
    assert sum(value.numel() for value in saved.state_dict().values()) < 50_000
    with pytest.raises(UserError, match='Cannot load the text tower'):
        loaded.features(['platelet'])


def test_a_name_with_two_meanings_is_replaced_by_its_phrases():
    text = encoder()
    text.adopt([{'bat': 'flying mammal'} | own('owl'), {'bat': 'baseball bat'} | own('owl')])
    assert text.labels == own('flying mammal', 'baseball bat', 'owl')
