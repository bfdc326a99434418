import pytest
import torch
from mmdet.models.necks import FPN, PAFPN
from support.stock_features import pool
from torchvision.ops import roi_align

from mmdet_omdet.ops.fast import pooled_fpn
from mmdet_omdet.ops.fast.rewrites import Extraction, accelerate
from mmdet_omdet.ops.pyramid_reader import PyramidReader
from mmdet_omdet.ranking.features.levels import assign_levels

WIDTHS = [3, 4, 5, 6]


@pytest.mark.parametrize(
    ('options', 'strides'),
    [
        ({'num_outs': 5}, [4, 8, 16, 32]),
        ({'num_outs': 4, 'norm_cfg': {'type': 'BN'}}, [4, 8, 16, 32]),
        ({'num_outs': 2, 'start_level': 1, 'end_level': 2}, [8, 16]),
        *(
            (
                dict(
                    num_outs=5, start_level=1, add_extra_convs=source, relu_before_extra_convs=relu
                ),
                [8, 16, 32, 64, 128],
            )
            for source, relu in (('on_input', False), ('on_lateral', True), ('on_output', True))
        ),
    ],
)
@torch.no_grad()
def test_it_equals_pooling_the_whole_pyramid(options, strides, monkeypatch):
    monkeypatch.setattr(pooled_fpn, '_BOXES_AT_ONCE', 100)
    torch.manual_seed(0)
    neck = FPN(WIDTHS, 8, **options).eval()
    for weight in neck.state_dict().values():
        if weight.dim():
            weight.uniform_(-0.5, 0.5) if weight.dim() > 1 else weight.uniform_(0.5, 1.5)
    # Odd sizes, so that a level is not exactly half of the one below.
    sizes = [(150, 171), (75, 86), (38, 43), (19, 22)]
    maps = [torch.randn(2, width, *size) for width, size in zip(WIDTHS, sizes, strict=True)]
    corners = torch.rand(160, 2) * 700 - 80
    boxes = torch.cat(
        [corners, corners + torch.rand(160, 1) * 560 * (1 - torch.rand(160, 2) / 4)], 1
    )

    pyramid, levels = neck(maps), [*range(1, len(strides)), 1]
    reader = PyramidReader(neck, strides, slice(0, len(strides)), levels)
    accelerate(reader, Extraction(torch.device('cpu'), torch.float32, lambda: neck(maps)))
    assert reader.neck is None

    def ours(maps, boxes, images):
        return reader.pool(reader(maps), boxes, images, assign_levels(boxes, strides))

    wanted = pool(pyramid, strides, boxes.split(80))
    got = ours(maps, boxes, torch.arange(160) // 80)
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
    # Eight boxes have fewer vectors than any map has cells; a hundred have more than the last.
    torch.testing.assert_close(ours(maps, boxes[:8], torch.zeros(8).long()), got[:8])
    assert ours(maps, boxes[:0], torch.arange(0)).shape == (0, 8)

    points, images = corners * 1.2, torch.arange(160) // 80  # some beyond each border
    for level, values in zip(levels, reader.read(maps, points, images), strict=True):
        rois = torch.cat([images[:, None], points, points], 1)
        wanted = roi_align(pyramid[level], rois, 1, 1 / strides[level], 1, aligned=True)
        torch.testing.assert_close(values, wanted.flatten(1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ('kind', 'options'),
    [
        (PAFPN, {}),
        (FPN, {'act_cfg': {'type': 'ReLU'}}),
        (FPN, {'norm_cfg': {'type': 'GN', 'num_groups': 2}}),
        (FPN, {'conv_cfg': {'type': 'ConvWS'}}),
        (FPN, {'upsample_cfg': {'mode': 'bilinear'}}),
    ],
)
def test_other_necks_do_not_qualify(kind, options):
    reader = PyramidReader(kind(WIDTHS, 8, 4, **options), [4, 8, 16, 32], slice(0, 4), [1])
    pooled_fpn.pool_before_fpns(reader)
    assert isinstance(reader.neck, kind)
