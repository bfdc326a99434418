"""The fast path of prediction, against the detector's plain modules."""

import copy

import pytest
import torch
from support.tiny_omdet import LEARNED, batch, predict, sample, tiny_model

from mmdet_omdet.models import detector
from mmdet_omdet.models.frozen_prediction import COPIES
from mmdet_omdet.ops.fast.graph_replay import CALLS_BEFORE_CAPTURE

DEVICES = [
    'cpu',
    pytest.param('cuda', marks=pytest.mark.skipif(not torch.cuda.is_available(), reason='no GPU')),
]
NO_TOWER = {'roi_head.text_encoder': dict(tower=None, tower_dim=32), 'roi_head.max_labels': 4}
CONVNEXT = dict(name='convnext_atto', frozen=(), out_indices=(1, 2), norm_outputs=True)
MODELS = {
    'dense': {},
    'learned': LEARNED,
    'cross-attention': {'roi_head.block.interaction': 'cross_attention'},
    'chunks': {'test_cfg.rcnn.shortlist': False},
    'convnext': {f'backbone.{key}': value for key, value in CONVNEXT.items()},
}
NAMES = list('abcdefghi')


def model_on(device, changes=None, scatter=True):
    model = tiny_model(NO_TOWER | (changes or {}), scatter)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_mean.normal_(std=0.1)
            module.weight.data.uniform_(0.5, 1)
        if getattr(module, 'gamma', None) is not None:  # ConvNeXt's starts near zero.
            module.gamma.data.uniform_(0.2, 0.6)
    return model.to(device).eval()


def plainly(model, *samples):
    with torch.enable_grad():
        return [result.pred_instances for result in model.test_step(batch(*samples))]


def assert_close(found, expected, atol=1e-4):
    """By the scores in order, which ties between boxes do not disturb."""
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours.scores[:20], theirs.scores[:20], atol=atol, rtol=0)
        assert len(ours) >= 20


@pytest.fixture(autouse=True)
def _exact(float32, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('kind', MODELS)
def test_it_finds_what_the_plain_modules_find(device, kind):
    model = model_on(device, MODELS[kind])
    # Two shapes take turns, for long enough to be captured, with new pixels and labels each time.
    for turn in range(2 * CALLS_BEFORE_CAPTURE + 4):
        shape = [(64, 96), (90, 60)][turn % 2]
        images = [sample([f'{n}{turn}' for n in NAMES], shape=shape, seed=turn + i) for i in (0, 9)]
        found, expected = predict(model, *images), plainly(model, *images)
        assert_close(found, expected)
        assert found[0].label_names[0] == expected[0].label_names[0]
        torch.testing.assert_close(found[0].bboxes[0], expected[0].bboxes[0], atol=0.01, rtol=0)
    assert len(COPIES[model].answer.recordings) == (2 if device == 'cuda' else 0)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('kind', ['learned', 'convnext'])
def test_in_bfloat16_it_stays_near_float32(device, kind, monkeypatch):
    model = model_on(device, MODELS[kind] | {'test_cfg.rcnn.nms_threshold': None}, scatter=False)
    names = NAMES[:4]  # Of more, rounding would choose an untrained model's shortlist.
    (exact,) = predict(model, sample(names))
    monkeypatch.setenv('OMDET_PRECISION', 'bfloat16')
    for _ in range(CALLS_BEFORE_CAPTURE + 2):
        (fast,) = predict(model, sample(names))
        assert not torch.equal(fast.scores, exact.scores)
        torch.testing.assert_close(fast.scores[:10], exact.scores[:10], atol=0, rtol=0.15)
    assert len(COPIES[model].answer.recordings) == (device == 'cuda')
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}
    shortlisted = [predict(model, sample(NAMES))[0] for _ in range(CALLS_BEFORE_CAPTURE + 2)]
    torch.testing.assert_close(shortlisted[-1].scores, shortlisted[0].scores)


def test_it_works_under_a_callers_autocast():
    model = model_on('cpu', scatter=False)
    with torch.autocast('cpu', torch.bfloat16):
        (found,) = predict(model, sample(NAMES[:2]))
    (exact,) = predict(model, sample(NAMES[:2]))
    torch.testing.assert_close(found.scores[:3], exact.scores[:3], atol=0, rtol=0.15)


@pytest.mark.parametrize(
    'change',
    [
        lambda model: model.backbone.body.layer2[0].bn1.weight.data.mul_(-1),
        lambda model: model.backbone.body.layer2[0].bn1.running_mean[1:].add_(1),
        lambda model: model.load_state_dict(tiny_model(NO_TOWER).state_dict(), assign=True),
        lambda model: model.roi_head.text_encoder.store(NAMES, torch.randn(len(NAMES), 32)),
        lambda model: setattr(model.roi_head, 'max_labels', 9),
    ],
    ids=['through data', 'in part', 'assigned', 'new words', 'a setting'],
)
def test_changed_weights_are_noticed(change):
    model = model_on('cpu')
    (before,) = predict(model, sample(NAMES))
    change(model)
    (after,) = predict(model, sample(NAMES))
    assert not torch.allclose(after.scores[:20], before.scores[:20], atol=1e-4, rtol=0)
    assert_close([after], plainly(model, sample(NAMES)))


def test_no_copy_is_made_where_torch_would_not_tell_of_changes(monkeypatch):
    monkeypatch.setattr(detector, 'notices_changes', detector.notices_changes.__wrapped__)
    model = model_on('cpu')
    monkeypatch.setattr(torch.Tensor, '_version', 0)
    assert_close(predict(model, sample(NAMES)), plainly(model, sample(NAMES)))
    assert model not in COPIES


def test_the_copy_is_made_once_and_leaves_the_model_as_it_was():
    model = model_on('cpu')
    weights = copy.deepcopy(model.state_dict())
    with torch.inference_mode():
        first = predict(model, sample(NAMES))
    made = COPIES[model]
    assert_close(predict(model, sample(NAMES)), first, atol=0)
    assert COPIES[model] is made
    torch.testing.assert_close(model.state_dict(), weights, atol=0, rtol=0)
