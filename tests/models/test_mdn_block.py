import torch
import torch.nn.functional as F
from mmdet.models.layers import DynamicConv
from torchvision.ops import roi_align

from mmdet_omdet.models.mdn_block import MDNBlock
from mmdet_omdet.models.task import EncodedTasks
from mmdet_omdet.ops.roi_pool import Pyramid


@torch.no_grad()
def test_a_block_computes_the_five_equations():
    torch.manual_seed(0)
    block = MDNBlock(dim=8, num_heads=1, feedforward_channels=16, dynamic_channels=4, roi_size=3)
    block.fc_reg.weight.normal_(std=0.1)
    image, queries, tokens, labels = (torch.randn(*s) for s in ((8, 9, 9), (2, 8), (3, 8), (4, 8)))
    boxes = torch.tensor([[2.0, 3, 20, 30], [10, 5, 33, 19]])
    unpadded = torch.zeros(1, 4, dtype=torch.bool)
    tasks = EncodedTasks(torch.tensor([0]), tokens[None], unpadded[:, :3], labels[None], unpadded)
    ours = block(Pyramid([image[None]], [4]), boxes[None], queries[None], tokens[None], tasks)

    regions = roi_align(image[None], [boxes], 3, 1 / 4, 2, aligned=True)
    joint = torch.cat([queries, tokens])
    q, k, v = F.linear(joint, block.attention.in_proj_weight, block.attention.in_proj_bias).chunk(
        3, 1
    )
    joint = block.attention_norm(
        joint + block.attention.out_proj((q @ k.T / 8**0.5).softmax(1) @ v)
    )
    seen = DynamicConv.forward(block.interaction, joint[:2], regions)
    queries = block.interaction_norm(joint[:2] + seen)
    queries = block.ffn_norm(queries + block.ffn.layers(queries))
    shift, growth = block.fc_reg(block.reg_fcs(queries)).chunk(2, 1)
    sides = boxes[:, 2:] - boxes[:, :2]
    centres, sides = boxes[:, :2] + sides * (0.5 + 0.5 * shift), sides * growth.exp()
    embedded = block.label_scores.projection(block.cls_fcs(queries))
    logits = F.cosine_similarity(embedded[:, None], labels, dim=2) / 0.07 - 4.6

    expected = torch.cat([centres - sides / 2, centres + sides / 2], 1), queries, joint[2:], logits
    torch.testing.assert_close([part[0] for part in ours], list(expected), atol=1e-4, rtol=0)
