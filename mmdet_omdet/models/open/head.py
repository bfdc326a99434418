"""The head of the open OmDet: all that it learns is a change to the start's boxes and logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmdet_omdet.models.boxes import refine
from mmdet_omdet.models.cascade import Scene, Stages
from mmdet_omdet.models.dense_proposals import Cells, DenseProposals, take
from mmdet_omdet.models.head import OmDetHead
from mmdet_omdet.models.label_scores import PADDING_LOGIT
from mmdet_omdet.models.open.text import OpenTasks
from mmdet_omdet.models.task import EncodedTasks

# Of each training image. It stands in for the augmentation that kept maps rule out.
DROPPED_CHANNELS = 0.3


class ScoreChange(nn.Module):
    """Takes the place of ``LabelScores``, and starts at zero for every feature and label."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.projection = nn.Linear(dim, dim)
        nn.init.zeros_(self.projection.weight)
        nn.init.zeros_(self.projection.bias)

    def forward(self, features: Tensor, tasks: EncodedTasks) -> Tensor:
        """(R, n, d) features to (R, n, k) float32 changes of logits."""
        return (self.projection(features) @ F.normalize(tasks.labels, dim=-1).mT).float()


@dataclass
class OwlCells(Cells):
    """``priors`` are the start's boxes, and ``scorers`` its (B, n, p + 1) scorers."""

    scorers: Tensor


@MODELS.register_module()
class OwlProposals(DenseProposals):
    """The start's patches as dense cells.

    Args:
        token_channels, scorer_channels: The widths of the image tower's outputs.
        logit_shift: Added to the start's logits, so that the usual threshold suits it too.
    """

    def __init__(
        self, dim: int, token_channels: int, scorer_channels: int, logit_shift: float, **kwargs: Any
    ) -> None:
        super().__init__(dim, **kwargs)
        self.logit_shift = logit_shift
        self.cell_layer[0] = nn.Linear(token_channels + scorer_channels, dim)
        self.label_scores = ScoreChange(dim)  # type: ignore[assignment]
        nn.init.zeros_(self.fc_reg.weight)

    def cells(self, maps: Sequence[Tensor], strides: Sequence[int], sizes: Tensor) -> OwlCells:
        """From the last three of ``OwlBackbone``'s maps."""
        tokens, scorers, boxes = (level.flatten(2).mT for level in maps[-3:])
        meanings = F.layer_norm(scorers[..., :-1], (scorers.shape[2] - 1,))
        inputs = torch.cat([tokens, meanings], 2)
        kept = F.dropout(torch.ones_like(inputs[:, :1]), DROPPED_CHANNELS, self.training)
        features = self.cell_layer(inputs * kept)
        padding = (boxes == 0).all(2)
        return OwlCells(features, boxes, refine(boxes, self.fc_reg(features)), padding, scorers)

    def logits(self, cells: OwlCells, tasks: OpenTasks) -> Tensor:  # type: ignore[override]
        """The start's logits, plus the trusted share of the learned change."""
        change = self.label_scores(cells.features.index_select(0, tasks.images), tasks)
        with torch.autocast(change.device.type, enabled=False):
            logits = cells.scorers[tasks.images] @ tasks.directions.mT + self.logit_shift
        unused = cells.padding[tasks.images, :, None] | tasks.label_padding[:, None]
        return (logits + tasks.trust * change).masked_fill(unused, PADDING_LOGIT)

    def stand_ins(self, cells: Cells, logits: Tensor) -> None:
        """None: these cells guess well from the first step, and are matched by their guesses."""


@MODELS.register_module()
class OpenHead(OmDetHead):
    """An ``OmDetHead`` for ``OwlBackbone``, whose MDN blocks start as the identity.

    Args:
        detail_channels: The widths of the backbone's fine maps, which the blocks pool from.
    """

    def __init__(self, detail_channels: Sequence[int], dim: int, **kwargs: Any) -> None:
        # The same in every process, so that a prompt tuned for the untrained model fits it.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            super().__init__(dim, **kwargs)
            self.laterals = nn.ModuleList(
                nn.Sequential(nn.Linear(width, dim), nn.LayerNorm(dim)) for width in detail_channels
            )
        block: Any
        for block in self.blocks:
            block.label_scores = ScoreChange(dim)
            nn.init.zeros_(block.fc_reg.weight)

    def expect(self, images: Sequence[Sequence[str]], weight: int) -> None:
        """Trust the labels that are about to be trained on, unless only a prompt is tuned."""
        super().expect(images, weight)
        encoder: Any = self.text_encoder
        if encoder.prompt is None:
            encoder.expect([encoder.phrases_for(image) for image in images], weight)

    def pooled_maps(self, maps: Sequence[Tensor]) -> Sequence[Tensor]:
        """The fine maps at the head's width."""
        return [
            lateral(level.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            for lateral, level in zip(self.laterals, maps, strict=False)
        ]

    def forward(self, scene: Scene, tasks: OpenTasks, depth: int | None = None) -> Stages:  # type: ignore[override]
        """As in ``Cascade``. A box moves as far as the changes to its best label are trusted."""
        assert self.dense is not None
        assert isinstance(scene.start, Cells)
        boxes, queries, cell_logits, chosen = self.dense(scene.start, tasks, scene.queries)
        boxes, changes = self.run_blocks(scene.pyramid, boxes, queries, tasks, depth)
        logits = take(cell_logits, chosen) + tasks.trust * changes
        trust = tasks.trust[:, 0].gather(1, logits[-1].argmax(2))[..., None]
        first = take(scene.start.priors[tasks.images], chosen)
        return Stages(first + trust * (boxes - first), logits, cell_logits, chosen)
