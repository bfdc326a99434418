"""Check what an extractor reads at points against ``grid_sample`` on the plain model's maps."""

import torch
from torch.nn import functional

from mmdet_omdet.ranking.features.joint import describe_jointly

# Two in each image of the ``scene`` fixture; the second of the first is in its very corner.
POINTS = torch.tensor([[[70.3, 41.0], [150, 0]], [[21.5, 33.2], [96, 8]]])


def assert_reads(extractor, scene, maps_by_stride):
    ((features, *got),) = describe_jointly([extractor], *scene.inputs, POINTS)
    assert torch.equal(features, extractor(*scene.inputs))
    for values, (stride, level) in zip(got, maps_by_stride.items(), strict=True):
        grid = 2 * POINTS[:, None] / stride / torch.tensor(level.shape[:1:-1]) - 1
        wanted = functional.grid_sample(level, grid, padding_mode='border', align_corners=False)
        wanted = wanted.detach().permute(0, 2, 3, 1).flatten(0, 2)
        torch.testing.assert_close(values, wanted, rtol=0, atol=2e-4 * float(wanted.abs().max()))
