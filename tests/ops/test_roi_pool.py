import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import roi_align

from mmdet_omdet.ops.roi_pool import Pyramid, roi_mean

STRIDES = (4, 8, 16)


def scene(seed, count):
    """Maps of two images, and boxes that are tiny, huge, and partly or wholly outside."""
    torch.manual_seed(seed)
    maps = [torch.randn(2, 5, 48 // s, 80 // s, requires_grad=True) for s in STRIDES]
    corner = torch.rand(count, 2) * 130 - 30
    boxes = torch.cat([corner, corner + torch.rand(count, 2) ** 3 * 150], 1)
    return maps, boxes, torch.randint(2, (count,)), torch.randint(3, (count,))


def reference(maps, boxes, images, levels, size, ratio):
    rois = torch.cat([images[:, None], boxes], 1)
    pooled = torch.stack(
        [
            roi_align(level, rois, size, 1 / stride, ratio, aligned=True)
            for level, stride in zip(maps, STRIDES, strict=True)
        ]
    )
    return pooled[levels, torch.arange(len(boxes))].flatten(2).transpose(1, 2)


@given(st.integers(0, 999), st.integers(1, 7), st.integers(1, 3))
def test_values_and_gradients_equal_torchvision(seed, size, ratio):
    maps, *rois = scene(seed, 12)
    ours = Pyramid(maps, STRIDES).pool(*rois, size, ratio)
    theirs = reference(maps, *rois, size, ratio)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    upstream = torch.randn_like(ours)
    torch.testing.assert_close(
        torch.autograd.grad(ours, maps, upstream),
        torch.autograd.grad(theirs, maps, upstream),
        atol=1e-4,
        rtol=0,
    )


def test_mean_equals_the_mean_of_the_grid():
    maps, *rois = scene(0, 30)
    expected = reference(maps, *rois, 7, 2).mean(1)
    torch.testing.assert_close(roi_mean(maps, STRIDES, *rois), expected, atol=1e-5, rtol=0)


def test_no_boxes_give_no_rows():
    maps, *rois = scene(0, 0)
    assert Pyramid(maps, STRIDES).pool(*rois, 7, 2).shape == (0, 49, 5)
