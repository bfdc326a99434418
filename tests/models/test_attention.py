import torch
import torch.nn.functional as F

from mmdet_omdet.models.text_encoder import TextEncoder


def test_the_task_layer_is_torchs_transformer_layer_and_ignores_the_padding():
    torch.manual_seed(0)
    branch = TextEncoder(None, dim=16, num_heads=2, tower_dim=8).task_branch
    features, padding = torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[5], [1], [3]])
    for own, row, is_padding in zip(branch(features, padding), features, padding, strict=True):
        alone = branch.layer(branch.projection(F.normalize(row[None, ~is_padding], dim=-1)))
        torch.testing.assert_close(own[~is_padding], alone[0])
