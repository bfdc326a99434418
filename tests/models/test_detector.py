import random

import pytest
import torch
from support.tiny_omdet import VARIANTS, losses, predict, sample, tiny_model

from mmdet_omdet.errors import UserError
from mmdet_omdet.models import text_encoder

pytestmark = pytest.mark.usefixtures('float32')
BOXES = [[8, 10, 40, 34], [52, 24, 88, 56]]


@pytest.fixture(scope='module', params=VARIANTS)
def model(request):
    return tiny_model(VARIANTS[request.param] | {'roi_head.max_labels': 4})


def assert_same(first, second, atol=0.0):
    assert len(first) > 0
    assert first.label_names == second.label_names
    torch.testing.assert_close(first.scores, second.scores, atol=atol, rtol=0)
    torch.testing.assert_close(first.bboxes, second.bboxes, atol=100 * atol, rtol=0)


@pytest.mark.parametrize('count', [3, 9])
def test_the_order_of_labels_changes_no_detection(model, count):
    names = ['cat', 'dog', 'bus', 'tree', 'cup', 'owl', 'hat', 'key', 'fox'][:count]
    (expected,) = predict(model, sample(names))
    random.Random(0).shuffle(names)
    (found,) = predict(model, sample(names))
    assert_same(found, expected)
    assert [names[label] for label in found.labels] == found.label_names


def test_an_image_gives_the_same_result_alone_and_in_any_batch(model):
    own = sample(['cat', 'dog'], seed=1)
    longer, larger = sample(list('abcdefg'), seed=2), sample(['owl'], shape=(128, 100))
    assert_same(predict(model, longer, own, larger)[1], predict(model, own)[0], atol=1e-5)


def test_an_image_without_boxes_gives_a_finite_loss_that_reaches_every_parameter(model):
    model.zero_grad()
    total = sum(losses(model, sample(['cat'])).values())
    total.backward()
    assert 0 < total < float('inf')
    # DDP waits forever for a parameter without a gradient.
    assert [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None] == []


@pytest.mark.parametrize('fusion', ['deep', 'shallow'])
def test_only_deep_fusion_lets_the_task_move_the_boxes(fusion):
    changes = {'roi_head.fusion': fusion, 'test_cfg.rcnn.nms_threshold': None}
    model = tiny_model(VARIANTS['learned proposals'] | changes)
    cat, bus = (found.bboxes.sum(0) for found in predict(model, sample(['cat']), sample(['bus'])))
    assert torch.allclose(cat, bus, atol=1e-2) == (fusion == 'shallow')


def test_a_caption_is_the_task_and_each_phrase_gets_its_ten_boxes():
    model = tiny_model({'test_cfg.rcnn': dict(max_per_img=5, nms_threshold=None)})
    phrases = ['a cat', 'a dog']
    first, second = predict(
        model, *(sample(phrases, caption=c) for c in ('a cat on a dog', 'a dog under a cat'))
    )
    assert first.labels.bincount().tolist() == [10, 10]
    assert not torch.allclose(first.scores, second.scores, atol=1e-6, rtol=0)


def test_training_pads_tasks_to_few_lengths_which_changes_no_loss(model, monkeypatch):
    names, lengths = [f'thing {number}' for number in range(17)], []
    images = sample(names, BOXES, [0, 16]), sample(names[:9], BOXES, [8, 1])
    with model.roi_head.register_forward_hook(
        lambda *call: lengths.append(call[2].logits.shape[3])
    ):
        padded = losses(model, *images)
        monkeypatch.setattr(text_encoder, 'LENGTH_STEP', 1)
        torch.testing.assert_close(padded, losses(model, *images))
    assert lengths == [32, 17]


def test_recomputing_activations_changes_no_gradient():
    def gradients(with_cp):
        model = tiny_model({'roi_head.with_cp': with_cp, 'backbone.with_cp': with_cp})
        sum(losses(model, sample(['cat', 'dog'], BOXES, [0, 1])).values()).backward()
        return [p.grad for p in model.parameters() if p.requires_grad]

    torch.testing.assert_close(gradients(True), gradients(False))


def test_bfloat16_keeps_boxes_and_losses_in_float32(model, monkeypatch):
    image = sample(['cat', 'dog'], BOXES, [0, 1])
    exact = sum(losses(model, image).values())
    monkeypatch.setenv('OMDET_PRECISION', 'bfloat16')
    fast = sum(losses(model, image).values())
    fast.backward()
    (found,) = predict(model, image)
    assert fast.dtype == found.bboxes.dtype == found.scores.dtype == torch.float32
    assert fast != exact
    assert fast.item() == pytest.approx(exact.item(), rel=0.05)


def test_a_non_finite_loss_names_the_images():
    model = tiny_model()
    model.neck.fpn_convs[0].conv.weight.data.fill_(float('nan'))
    images = [sample(['cat'], BOXES, [0, 0], img_path=name) for name in ('a.jpg', 'b.jpg')]
    with pytest.raises(UserError, match='not finite on these images: a.jpg, b.jpg'):
        losses(model, *images)
