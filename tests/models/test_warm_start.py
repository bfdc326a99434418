from pathlib import Path

import mmdet
import pytest
import torch
from mmengine.config import Config
from support.tiny_omdet import TOWER, batch, build, sample, shipped, tiny_model

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.warm_start import fitting_weights

SPARSE_RCNN = 'sparse_rcnn/sparse-rcnn_r50_fpn_300-proposals_crop-ms-480-800-3x_coco.py'


@torch.no_grad()
def test_the_shallow_variant_gives_each_query_the_box_of_sparse_rcnn():
    torch.manual_seed(0)
    stock_config = Config.fromfile(Path(mmdet.__file__).parent / '.mim/configs' / SPARSE_RCNN).model
    stock_config.backbone.init_cfg = None
    stock = build(stock_config).eval()
    centres, sides = torch.rand(300, 2), torch.rand(300, 2) + 0.05
    stock.rpn_head.init_proposal_bboxes.weight.copy_(torch.cat([centres, sides], 1))
    for stage in stock.roi_head.bbox_head:
        stage.fc_reg.weight.normal_(std=0.01)

    config = Config(shipped('omdet_r50').model.to_dict())
    config.merge_from_dict({'roi_head.fusion': 'shallow', 'roi_head.text_encoder.tower': TOWER})
    model = build(config._cfg_dict).eval()
    taken, report = fitting_weights(model, stock.state_dict())
    model.load_state_dict(taken, strict=False)

    data = stock.data_preprocessor(batch(sample(['cat'], shape=(160, 224))))
    inputs, samples = data['inputs'], data['data_samples']
    stages, expected, stock_stage = [], [], stock.roi_head._bbox_forward
    stock.roi_head._bbox_forward = lambda *args: expected.append(stock_stage(*args)) or expected[-1]
    stock.predict(inputs, samples)
    model.roi_head.register_forward_hook(lambda _, __, output: stages.append(output))
    model.roi_head.predict(model.extract_feat(inputs), model.proposals(inputs, samples), samples)

    assert (stages[0].boxes[-1] - stages[0].boxes[0]).abs().mean() > 5
    torch.testing.assert_close(
        stages[0].boxes[-1, 0], expected[-1]['decoded_bboxes'], atol=0.02, rtol=0
    )
    assert report.splitlines()[1:] == [
        '  newly initialised: text_encoder (14), label_scores (18)',
        '  not used: fc_cls (12)',
    ]


def test_a_checkpoint_of_which_nothing_fits_is_refused():
    with pytest.raises(UserError, match='No weight in that checkpoint fits'):
        fitting_weights(tiny_model(), {'fc.weight': torch.zeros(3)})
