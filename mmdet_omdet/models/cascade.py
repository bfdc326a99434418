"""The text encoder and the MDN blocks: from feature maps and words to boxes and logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.crowds import queries_for
from mmdet_omdet.models.dense_proposals import Cells, DenseProposals
from mmdet_omdet.models.homes import looks_of
from mmdet_omdet.models.task import EncodedTasks
from mmdet_omdet.models.text_encoder import TextEncoder
from mmdet_omdet.ops.roi_pool import Pyramid


@dataclass
class Scene:
    """What the head knows of a batch before it reads any task.

    Attributes:
        start: The dense cells, or the learned (B, N, 4) boxes and (B, N, d) queries.
        queries: N, unless the maps have fewer cells.
        looks: (B, D) what the images look like, if labels are to stay at home.
    """

    pyramid: Pyramid
    start: Cells | tuple[Tensor, Tensor]
    queries: int
    looks: Tensor | None = None


@dataclass
class Stages:
    """The outputs of S blocks for R tasks.

    Attributes:
        boxes: (S + 1, R, N, 4), beginning with the proposals.
        logits: (S, R, N, k).
        cell_logits: (R, n, k), with dense proposals.
        chosen: (R, N) the cells that became queries.
    """

    boxes: Tensor
    logits: Tensor
    cell_logits: Tensor | None
    chosen: Tensor | None


class Cascade(nn.Module):
    """The layers of ``OmDetHead``.

    Args:
        max_labels: K, the most labels that a task holds.
        fusion: 'deep' lets the task steer every block; 'shallow' uses text only in Eq. 5.
        text_encoder, block: Arguments of ``TextEncoder`` and ``MDNBlock``.
        dense_proposals: Arguments of ``DenseProposals``, which replace the detector's rpn_head.
        with_cp: Recompute each block in the backward pass, to save memory.
        test_cfg: ``max_per_img``; ``nms_threshold`` if duplicates are to be removed; and
            ``shortlist=False`` for a task for every K labels, not one of the likeliest K.
            ``any_word=True`` guesses at words that the model cannot know, and ``anywhere=True``
            looks for a label also in images like those of another data set. Both are the default
            of the paper's models, which have no dense proposals.
    """

    def __init__(
        self,
        dim: int = 256,
        num_blocks: int = 6,
        strides: Sequence[int] = (4, 8, 16, 32),
        max_labels: int = 80,
        fusion: Literal['deep', 'shallow'] = 'deep',
        text_encoder: dict | None = None,
        block: dict | None = None,
        dense_proposals: dict | None = None,
        with_cp: bool = False,
        test_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        if fusion not in ('deep', 'shallow'):
            raise UserError(f'fusion is {fusion!r}; use deep or shallow.')
        if num_blocks < 1:
            raise UserError(f'num_blocks is {num_blocks}; use 1 or more.')
        self.strides = tuple(strides)
        self.max_labels = max_labels
        self.with_cp = with_cp
        self.test_cfg = test_cfg or {}
        self.shortlist = self.test_cfg.get('shortlist', True)
        self.any_word = self.test_cfg.get('any_word', dense_proposals is None)
        self.anywhere = self.test_cfg.get('anywhere', dense_proposals is None)
        self.text_encoder: TextEncoder = MODELS.build(
            dict(type='TextEncoder', dim=dim, with_task=fusion == 'deep') | (text_encoder or {})
        )
        block = dict(type='MDNBlock', dim=dim) | (block or {})
        self.blocks = nn.ModuleList(MODELS.build(block) for _ in range(num_blocks))
        self.dense: DenseProposals | None = None
        if dense_proposals is not None:
            self.dense = MODELS.build(dict(type='DenseProposals', dim=dim) | dense_proposals)

    def pooled_maps(self, maps: Sequence[Tensor]) -> Sequence[Tensor]:
        """The maps that the blocks pool from, one for each stride."""
        return maps[: len(self.strides)]

    def look(
        self, maps: Sequence[Tensor], sizes: Tensor, proposals: tuple[Tensor, Tensor] | None
    ) -> Scene:
        """Prepare a batch, whose unpadded heights and widths are ``sizes``, for any task."""
        pyramid = Pyramid(self.pooled_maps(maps), self.strides)
        has_homes = not (self.training or self.anywhere or self.text_encoder.homes is None)
        looks = looks_of(maps, self.strides, sizes) if has_homes else None
        if self.dense is not None:
            count = queries_for(self.dense.objects[0], self.dense.num_queries)
            return Scene(pyramid, self.dense.cells(maps, self.strides, sizes), count, looks)
        if proposals is None:
            raise UserError("OmDetHead needs the detector's rpn_head, or dense_proposals.")
        return Scene(pyramid, proposals, proposals[0].shape[1], looks)

    def narrowed(self, scene: Scene, words: Sequence[Tensor]) -> Sequence[Tensor]:
        """``TextEncoder.words``, with the labels that are out of place turned into padding.

        The image then gets the task and the queries that its own data set would give it.
        """
        if scene.looks is None:
            return words
        images, tokens, token_padding, labels, padding = words
        away = partial(self.text_encoder.out_of_place, looks=scene.looks[images])
        return images, tokens, token_padding | away(tokens), labels, padding | away(labels)

    def forward(self, scene: Scene, tasks: EncodedTasks, depth: int | None = None) -> Stages:
        """Run the cascade, or its first ``depth`` blocks, for each task."""
        if isinstance(scene.start, Cells):
            assert self.dense is not None
            boxes, queries, cell_logits, chosen = self.dense(scene.start, tasks, scene.queries)
        else:
            boxes, queries = (part.index_select(0, tasks.images) for part in scene.start)
            cell_logits = chosen = None
        boxes, logits = self.run_blocks(scene.pyramid, boxes, queries, tasks, depth)
        return Stages(boxes, logits, cell_logits, chosen)

    def run_blocks(
        self,
        pyramid: Pyramid,
        boxes: Tensor,
        queries: Tensor,
        tasks: EncodedTasks,
        depth: int | None,
    ) -> tuple[Tensor, Tensor]:
        """The boxes and logits of ``Stages``."""
        tokens, all_boxes, all_logits = tasks.tokens, [boxes], []
        for block in self.blocks[:depth]:
            inputs = (pyramid, boxes, queries, tokens, tasks)
            if self.with_cp and self.training:
                boxes, queries, tokens, logits = checkpoint(block, *inputs, use_reentrant=False)
            else:
                boxes, queries, tokens, logits = block(*inputs)
            all_boxes.append(boxes)
            all_logits.append(logits)
            boxes = boxes.detach()
        return torch.stack(all_boxes), torch.stack(all_logits)
