import pytest
import torch
from support.tiny_omdet import LEARNED, batch, losses, predict, sample, tiny_model

from mmdet_omdet.models.crowds import note_too_few

pytestmark = pytest.mark.usefixtures('float32')
PLAIN = {'roi_head.text_encoder': dict(tower=None, tower_dim=32), 'roi_head.num_blocks': 1}
GRID = [[x, y, x + 6, y + 6] for x in range(0, 160, 8) for y in range(0, 120, 8)]
SHAPE = (128, 160)


def model_that_scores(bias, changes=None):
    model = tiny_model(PLAIN | {'test_cfg.rcnn.nms_threshold': None} | (changes or {}), False)
    for part in filter(None, (model.roi_head.dense, model.roi_head.blocks[-1])):
        part.label_scores.bias.data.fill_(bias)
    return model


def test_each_object_of_a_crowded_training_image_gets_a_query():
    model, counts = model_that_scores(-20), []
    model.roi_head.register_forward_hook(lambda *call: counts.append(call[2].logits.shape[2]))
    for boxes in (GRID[:5], GRID):
        losses(model, sample(['a'], boxes, [0] * len(boxes), SHAPE))
    assert counts[0] == 64
    assert counts[1] >= len(GRID) == 300


def test_an_image_that_fills_its_queries_gets_more_on_either_path():
    model, image = model_that_scores(20), sample(['a'], shape=SHAPE)
    (quick,) = predict(model, image)
    with torch.enable_grad():
        plain, _ = model.test_step(batch(image, sample(['b'], shape=SHAPE, seed=1)))
    assert len(quick) == len(plain.pred_instances) == 16 * 20 + 8 * 10  # every cell
    assert len(predict(model_that_scores(-20), image)[0]) == 64


def test_a_model_trained_on_crowds_starts_with_enough_queries():
    model = model_that_scores(-20)
    model.roi_head.expect([['a'] * count for count in (3, 150, 160)], 1)
    assert len(predict(model, sample(['a'], shape=SHAPE))[0]) == 320


def test_learned_proposals_cannot_grow_and_say_so_once(capsys):
    note_too_few.cache_clear()
    predict(model_that_scores(-20, LEARNED), sample(['a']))
    assert 'too many objects' not in capsys.readouterr().err
    predict(model_that_scores(20, LEARNED), sample(['a']), sample(['a'], seed=1))
    assert capsys.readouterr().err.count('too many objects for 12 queries') == 1
