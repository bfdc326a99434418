"""The image side of OWL-ViT and OWLv2 (Minderer et al., 2022 and 2023), from the hub's files.

transformers is not imported: that takes longer than detecting in a photo, and a trained model
must not depend on how its next release names these layers.
"""

import re
from dataclasses import dataclass, fields
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hub_files import hub_folder, model_files, read_settings
from mmdet_omdet.zoo.strict_loading import load_strictly

_DEFAULT_PATCH = {'owlvit': 32, 'owlv2': 16}
_KEPT = re.compile(
    r'owl\w+\.vision_model\.(?:embeddings\.|encoder\.)?(.*)|((?:\w+_head|layer_norm)\..*)'
)


@dataclass(frozen=True)
class OwlShape:
    """The sizes of a model, named and defaulted as in the hub's config.json."""

    patch_size: int
    image_size: int = 768
    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    projection_dim: int = 512


def owl_files(name: str) -> tuple[OwlShape, Path]:
    """The shape and the weights of a hub name or a folder."""
    entry = ZooEntry(name, hf=str(Path(name).resolve()) if Path(name).is_dir() else name)
    settings, *_, weights = model_files(entry, hub_folder(entry))
    config = read_settings(settings)
    if (patch := _DEFAULT_PATCH.get(config.get('model_type', ''))) is None:
        raise UserError(f'{name} is neither an OWL-ViT nor an OWLv2. Name one of those.')
    given = dict(patch_size=patch) | config['vision_config']
    given['projection_dim'] = config.get('projection_dim', OwlShape.projection_dim)
    return OwlShape(**{f.name: given[f.name] for f in fields(OwlShape) if f.name in given}), weights


class OwlImageTower(nn.Module):
    """A vision transformer, each of whose patches gives a box and a scorer of label features."""

    def __init__(self, shape: OwlShape) -> None:
        super().__init__()
        width, patch = shape.hidden_size, shape.patch_size
        self.side = shape.image_size // patch
        self.patch_embedding = nn.Conv2d(3, width, patch, patch, bias=False)
        self.class_embedding = nn.Parameter(torch.zeros(width))
        self.position_embedding = nn.Embedding(1 + self.side**2, width)
        self.pre_layernorm, self.post_layernorm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.layers = nn.Sequential(*(_Layer(shape) for _ in range(shape.num_hidden_layers)))
        self.layer_norm = nn.LayerNorm(width)
        self.box_head = _linear_layers(width, dense0=width, dense1=width, dense2=4)
        self.class_head = _linear_layers(
            width, dense0=shape.projection_dim, logit_shift=1, logit_scale=1
        )

    def load(self, weights: Path) -> None:
        """Take the hub's weights."""
        stored = load_checkpoint(weights, mmap=True)
        found = {key: _KEPT.fullmatch(key) for key in stored if 'objectness' not in key}
        state = {name[1] or name[2]: stored[key] for key, name in found.items() if name}
        load_strictly(self, state, weights)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Describe the n patches of (B, 3, H, W) normalised images.

        The images count as the top left of the model's square, whose padding is left out.

        Returns:
            (B, n, width) tokens. (B, n, p + 1) scorers: a label's logit is their product with its
            unit feature followed by a one. (B, n, 4) corners in pixels.
        """
        patches = self.patch_embedding(pixels)
        rows, columns = patches.shape[2:]
        side = max(rows, columns, self.side)
        patches = (patches + self._positions(side)[..., :rows, :columns]).flatten(2).mT
        whole = self.class_embedding + self.position_embedding.weight[0]
        tokens = torch.cat([whole.expand(len(pixels), 1, -1), patches], 1)
        tokens = self.post_layernorm(self.layers(self.pre_layernorm(tokens)))
        tokens = self.layer_norm(tokens[:, 1:] * tokens[:, :1])
        boxes = self._boxes(tokens, rows, columns, side) * side * self.patch_embedding.stride[0]
        return tokens, self._scorers(tokens), boxes

    def _positions(self, side: int) -> Tensor:
        grid = self.position_embedding.weight[1:].T.reshape(1, -1, self.side, self.side)
        return grid if side == self.side else F.interpolate(grid.float(), side, mode='bicubic')

    def _scorers(self, tokens: Tensor) -> Tensor:
        direction, shift, scale = (layer(tokens).float() for layer in self.class_head.values())
        return torch.cat([F.normalize(direction, dim=-1), shift], -1) * (F.elu(scale) + 1)

    def _boxes(self, tokens: Tensor, rows: int, columns: int, side: int) -> Tensor:
        """Corners as shares of the square. Each starts at its patch's far corner and size."""
        first, second, last = self.box_head.values()
        moves = last(F.gelu(second(F.gelu(first(tokens))))).float()
        ends = (torch.arange(1.0, count + 1, device=tokens.device) for count in (rows, columns))
        y, x = torch.meshgrid(*ends, indexing='ij')
        start = F.pad(torch.stack([x, y], 2).flatten(0, 1), (0, 2), value=1) / side
        centres, sides = (
            (moves + ((start + 1e-4) / (1 - start + 1e-4)).log()).sigmoid().chunk(2, -1)
        )
        return torch.cat([centres - sides / 2, centres + sides / 2], -1)


class _Layer(nn.Module):
    def __init__(self, shape: OwlShape) -> None:
        super().__init__()
        width, inner = shape.hidden_size, shape.intermediate_size
        self.heads = shape.num_attention_heads
        self.layer_norm1, self.layer_norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attn = _linear_layers(
            width, q_proj=width, k_proj=width, v_proj=width, out_proj=width
        )
        self.mlp = nn.ModuleDict(dict(fc1=nn.Linear(width, inner), fc2=nn.Linear(inner, width)))

    def forward(self, tokens: Tensor) -> Tensor:
        *projections, merge = self.self_attn.values()
        normed = self.layer_norm1(tokens)
        query, key, value = (
            layer(normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for layer in projections
        )
        attended = F.scaled_dot_product_attention(query, key, value)
        tokens = tokens + merge(attended.transpose(1, 2).flatten(2))
        hidden = self.mlp['fc1'](self.layer_norm2(tokens))
        # CLIP's activation, x * sigmoid(1.702 x), without temporary copies.
        return tokens + self.mlp['fc2'](F.silu(hidden.mul_(1.702), inplace=True).div_(1.702))


def _linear_layers(inputs: int, **outputs: int) -> nn.ModuleDict:
    return nn.ModuleDict({name: nn.Linear(inputs, width) for name, width in outputs.items()})
