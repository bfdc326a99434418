import torch
from mmengine import ConfigDict
from support.tiny_omdet import build

from mmdet_omdet.apis.loading import load_for_inference
from mmdet_omdet.zoo.checkpoint import Checkpoint


def test_a_model_loaded_without_random_weights_equals_one_built_plainly(trained):
    def tensors(model):
        return dict(model.named_parameters()) | dict(model.named_buffers())

    stored = Checkpoint.read(trained / 'run' / 'model.pth')
    plain = build(ConfigDict(stored.model))
    plain.load_state_dict(stored.state_dict)
    quick, _ = load_for_inference(trained / 'run')
    torch.testing.assert_close(tensors(quick.model), tensors(plain), rtol=0, atol=0)
