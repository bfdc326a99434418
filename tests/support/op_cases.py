"""Values and gradients of mmcv's ops on fixed inputs. The classic install runs it as a script."""

import sys

import numpy as np
import torch


def results():
    """From the name of each case to its output, followed by the gradients of its inputs."""
    from mmcv import ops

    rng = np.random.RandomState(0)

    def normal(*shape, scale=1.0):
        return torch.from_numpy(rng.randn(*shape) * scale).float()

    def with_gradients(function, *inputs):
        inputs = [tensor.clone().requires_grad_() for tensor in inputs]
        output = function(*inputs)
        return [output.detach(), *torch.autograd.grad(output, inputs, normal(*output.shape))]

    found = {}
    corners = normal(300, 2, scale=8)
    boxes, scores = torch.cat([corners, corners + 3 + normal(300, 2).abs() * 6], 1), normal(300)
    for offset in (0, 1):
        found[f'nms, offset {offset}'] = list(ops.nms(boxes, scores, 0.4, offset, 0.1, 60))
    classes = torch.arange(300) % 3
    found['batched nms'] = list(ops.batched_nms(boxes, scores, classes, {'iou_threshold': 0.3}))

    rois = torch.cat([torch.arange(300.0)[:, None] % 2, boxes + 10], 1)[:40]
    for ratio, aligned in ((0, True), (2, True), (2, False)):
        layer = ops.RoIAlign((3, 4), 0.5, ratio, aligned=aligned)
        found[f'roi align, {ratio}, {aligned}'] = with_gradients(
            lambda maps, layer=layer: layer(maps, rois), normal(2, 3, 11, 14)
        )

    for name, settings, size in (
        ('plain', (1, 1, 1, 1, 1), (9, 10)),
        ('grouped', ((2, 1), (2, 1), (2, 1), 2, 2), (5, 10)),
    ):
        groups = settings[-1]
        maps, weight = normal(2, 4, 9, 10), normal(6, 4 // groups, 3, 3)
        offsets, mask = normal(2, 18 * groups, *size, scale=2), normal(2, 9 * groups, *size)
        found[f'deform conv, {name}'] = with_gradients(
            lambda *inputs, settings=settings: ops.deform_conv2d(*inputs, *settings),
            *(maps, offsets, weight),
        )
        found[f'modulated deform conv, {name}'] = with_gradients(
            lambda *inputs, settings=settings: ops.modulated_deform_conv2d(*inputs, *settings),
            *(maps, offsets, mask, weight, normal(6)),
        )
    return found


if __name__ == '__main__':
    torch.save(results(), sys.argv[1])
