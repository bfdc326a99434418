"""mmcv's ops, called as mmdet calls them, against compiled mmcv and against their definitions."""

import itertools

import pytest
import torch
from mmcv import ops
from mmcv.ops.multi_scale_deform_attn import MultiScaleDeformableAttnFunction
from support import op_cases
from support.classic import running_in_classic
from torch.nn import functional as F
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def assert_same_with_gradients(ours, reference, *inputs):
    inputs = [tensor.requires_grad_() for tensor in inputs]
    got, wanted = ours(*inputs), reference(*inputs)
    assert_close(got, wanted)
    upstream = torch.randn_like(wanted)
    assert_close(*(torch.autograd.grad(output, inputs, upstream) for output in (got, wanted)))


def sample(maps, y, x):
    """Bilinear interpolation of (..., H, W) with zeros outside, as a sum of tent functions."""
    rows = (1 - (torch.arange(maps.shape[-2]) - y).abs()).clamp(min=0)
    columns = (1 - (torch.arange(maps.shape[-1]) - x).abs()).clamp(min=0)
    return rows @ maps @ columns


def test_values_and_gradients_are_those_of_compiled_mmcv(tmp_path):
    with running_in_classic(op_cases.__file__, tmp_path / 'out'):
        ours = op_cases.results()
    assert_close(ours, torch.load(tmp_path / 'out'), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize('offset', [0, 1])
@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16])
def test_nms_keeps_what_the_greedy_rule_keeps(offset, dtype):
    corners = torch.randint(12, (60, 2))
    boxes, scores = (
        torch.cat([corners, corners + torch.randint(1, 7, (60, 2))], 1),
        torch.randperm(60),
    )

    def overlap(a, b):
        shared = (a[2:].minimum(b[2:]) - a[:2].maximum(b[:2]) + offset).clamp(min=0).prod()
        return shared / (sum((box[2:] - box[:2] + offset).prod() for box in (a, b)) - shared)

    kept = []
    for index in scores.argsort(descending=True).tolist():
        if all(overlap(boxes[index], boxes[other]) <= 0.33 for other in kept):
            kept.append(index)
    assert ops.nms(boxes.to(dtype), scores.to(dtype), 0.33, offset)[1].tolist() == kept


def test_roi_align_is_the_mean_of_bilinear_samples():
    def reference(maps):
        ys, xs = (
            low + (high - low) * (torch.arange(4.0) + 0.5) / 4 for low, high in ((1, 4), (0.5, 6))
        )
        samples = torch.stack([sample(maps[1], y.double(), x.double()) for y in ys for x in xs], 1)
        return F.avg_pool2d(samples.view(1, -1, 4, 4), 2)

    roi = torch.tensor([[1, 2, 3, 13, 9]], dtype=torch.float64)
    maps = torch.randn(2, 3, 6, 8, dtype=torch.float64)
    assert_same_with_gradients(lambda maps: ops.RoIAlign(2, 0.5, 2)(maps, roi), reference, maps)


@pytest.mark.parametrize('is_modulated', [False, True])
def test_deformable_convolution_follows_its_definition(is_modulated):
    def reference(maps, offsets, weight, mask=None):
        output = maps.new_zeros(1, 2, 3, 3)
        for y, x, tap in itertools.product(range(3), range(3), range(9)):
            dy, dx = offsets[0, 2 * tap : 2 * tap + 2, y, x]
            value = sample(maps[0], y + tap // 3 - 1 + dy, x + tap % 3 - 1 + dx)
            scale = 1 if mask is None else mask[0, tap, y, x]
            output[0, :, y, x] += weight.flatten(2)[:, :, tap] @ value * scale
        return output

    def ours(maps, offsets, weight, mask=None):
        if mask is None:
            return ops.deform_conv2d(maps, offsets, weight, 1, 1)
        return ops.modulated_deform_conv2d(maps, offsets, mask, weight, None, 1, 1)

    shapes = [(1, 2, 3, 3), (1, 18, 3, 3), (2, 2, 3, 3), (1, 9, 3, 3)][: 3 + is_modulated]
    assert_same_with_gradients(ours, reference, *(torch.randn(s).double() for s in shapes))


# On a CPU mmdet and mmcv bypass the three ops below, so they are called as on a GPU.
@pytest.mark.parametrize('gamma', [0.0, 1.5, 2.0])
def test_sigmoid_focal_loss_is_that_of_mmdets_cpu_path(gamma):
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

    target = torch.tensor([0, 3, 2, 1, 3])  # 3 is the background
    one_hot = F.one_hot(target)[:, :3]
    assert_same_with_gradients(
        lambda logits: sigmoid_focal_loss(logits, target, None, gamma, 0.3, 'none'),
        lambda logits: py_sigmoid_focal_loss(logits, one_hot, None, gamma, 0.3, 'none'),
        torch.randn(5, 3).double() * 4,
    )


def test_sigmoid_focal_loss_stays_finite_for_extreme_logits():
    logits = torch.tensor([[200.0, -200], [-200, 200]], requires_grad=True)
    loss = ops.sigmoid_focal_loss(logits, torch.tensor([0, 0]), 2.0, 0.25, torch.ones(2), 'sum')
    loss.backward()
    assert loss.item() == pytest.approx(200)
    assert_close(logits.grad, torch.tensor([[0, 0], [-0.25, 0.75]]))


def test_softmax_focal_loss_follows_its_definition():
    target, weight = torch.tensor([0, 2, 1, 2]), torch.rand(3).double()

    def reference(logits):
        right = logits.softmax(1)[range(4), target]
        return (-0.25 * weight[target] * (1 - right) ** 2 * right.log()).mean()

    assert_same_with_gradients(
        lambda logits: ops.softmax_focal_loss(logits, target, 2.0, 0.25, weight),
        reference,
        torch.randn(4, 3).double(),
    )


def test_deformable_attention_follows_its_definition():
    shapes, starts = torch.tensor([[3, 4], [2, 2]]), torch.tensor([0, 12])

    def reference(value, locations, weights):
        output = value.new_zeros(1, 3, 2, 5)
        for where in itertools.product(range(3), range(2), range(2), range(2)):
            query, head, level, _ = where
            (height, width), (x, y) = shapes[level].tolist(), locations[0][where]
            maps = value[0, starts[level] :, head][: height * width].T.reshape(5, height, width)
            output[0, query, head] += weights[0][where] * sample(
                maps, y * height - 0.5, x * width - 0.5
            )
        return output.flatten(2)

    assert_same_with_gradients(
        lambda value, *rest: MultiScaleDeformableAttnFunction.apply(
            value, shapes, starts, *rest, 64
        ),
        reference,
        torch.randn(1, 16, 2, 5).double(),
        torch.rand(1, 3, 2, 2, 2, 2).double() * 1.2 - 0.1,
        torch.rand(1, 3, 2, 2, 2).double(),
    )
