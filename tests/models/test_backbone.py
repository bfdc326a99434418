import shutil

import pytest
import timm
import torch

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.backbone import TimmBackbone
from mmdet_omdet.zoo.building import without_downloads


def test_a_folder_gives_timms_maps_and_is_not_needed_once_the_model_is_stored(tmp_path):
    arguments = dict(channels=(8, 8, 16, 16))
    model, pixels = timm.create_model('test_resnet', **arguments).eval(), torch.randn(1, 3, 64, 64)
    timm.models._hub.save_for_hf(model, tmp_path, model_args=arguments, safe_serialization=True)
    config = dict(name=str(tmp_path), out_indices=(-1,))
    backbone = TimmBackbone(**config).eval()
    torch.testing.assert_close(backbone(pixels)[0], model.forward_features(pixels))

    shutil.rmtree(tmp_path)
    stored = without_downloads(backbone.stored_config(config) | dict(type='TimmBackbone'))
    del stored['type']
    TimmBackbone(**stored).load_state_dict(backbone.state_dict())
    with pytest.raises(UserError, match='Cannot load the backbone.*no config.json'):
        TimmBackbone(**config)
