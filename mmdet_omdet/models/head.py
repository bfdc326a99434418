"""The head: text encoder, a cascade of MDN blocks, and their loss and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmdet.utils import InstanceList
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmdet_omdet.errors import UserError
from mmdet_omdet.models import prediction
from mmdet_omdet.models.dense_proposals import Cells, DenseProposals
from mmdet_omdet.models.label_scores import PADDING_LOGIT
from mmdet_omdet.models.loss import SetLoss
from mmdet_omdet.models.matching import stage_assigners
from mmdet_omdet.models.task import EncodedTasks, Task, Wording
from mmdet_omdet.models.text_encoder import TextEncoder
from mmdet_omdet.ops.host_values import sent
from mmdet_omdet.ops.roi_pool import Pyramid


@dataclass
class Scene:
    """What the head knows of a batch before it reads any task.

    Attributes:
        start: The dense cells, or the learned (B, N, 4) boxes and (B, N, d) queries.
    """

    pyramid: Pyramid
    start: Cells | tuple[Tensor, Tensor]


@dataclass
class Stages:
    """The outputs of S blocks for R tasks.

    Attributes:
        boxes: (S + 1, R, N, 4), beginning with the proposals.
        logits: (S, R, N, k).
        cell_logits: (R, n, k), with dense proposals.
    """

    boxes: Tensor
    logits: Tensor
    cell_logits: Tensor | None


@MODELS.register_module()
class OmDetHead(nn.Module):
    """Takes the place of ``SparseRoIHead``, and finds what each image's words ask for.

    A data sample's ``text`` holds its label names, by default the model's own. ``phrases`` may
    map names to what the text tower is told, and ``caption`` makes the task one of grounding.

    Args:
        max_labels: K, the most labels that a task holds.
        fusion: 'deep' lets the task steer every block; 'shallow' uses text only in Eq. 5.
        text_encoder, block, loss: Arguments of ``TextEncoder``, ``MDNBlock`` and ``SetLoss``.
        dense_proposals: Arguments of ``DenseProposals``, which replace the detector's rpn_head.
        with_cp: Recompute each block in the backward pass, to save memory.
        train_cfg: ``assigner``, or as in Sparse R-CNN a list with one such entry per stage.
        test_cfg: ``max_per_img``; ``nms_threshold`` if duplicates are to be removed; and
            ``shortlist=False`` for a task for every K labels, not one of the likeliest K.
    """

    with_bbox = True
    with_mask = False
    with_shared_head = False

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
        loss: dict | None = None,
        with_cp: bool = False,
        train_cfg: dict | list[dict] | None = None,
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
        self.text_encoder: TextEncoder = MODELS.build(
            dict(type='TextEncoder', dim=dim, with_task=fusion == 'deep') | (text_encoder or {})
        )
        block = dict(type='MDNBlock', dim=dim) | (block or {})
        self.blocks = nn.ModuleList(MODELS.build(block) for _ in range(num_blocks))
        self.dense = None if dense_proposals is None else DenseProposals(dim, **dense_proposals)
        self.set_loss = SetLoss(stage_assigners(train_cfg), **(loss or {}))

    def look(
        self, maps: Sequence[Tensor], sizes: Tensor, proposals: tuple[Tensor, Tensor] | None
    ) -> Scene:
        """Prepare a batch, whose unpadded heights and widths are ``sizes``, for any task."""
        maps = maps[: len(self.strides)]
        pyramid = Pyramid(maps, self.strides)
        if self.dense is not None:
            return Scene(pyramid, self.dense.cells(maps, self.strides, sizes))
        if proposals is None:
            raise UserError("OmDetHead needs the detector's rpn_head, or dense_proposals.")
        return Scene(pyramid, proposals)

    def forward(self, scene: Scene, tasks: EncodedTasks, depth: int | None = None) -> Stages:
        """Run the cascade, or its first ``depth`` blocks, for each task."""
        if isinstance(scene.start, Cells):
            assert self.dense is not None
            boxes, queries, cell_logits = self.dense(scene.start, tasks)
        else:
            boxes, queries = (part.index_select(0, tasks.images) for part in scene.start)
            cell_logits = None
        tokens, all_boxes, all_logits = tasks.tokens, [boxes], []
        for block in self.blocks[:depth]:
            inputs = (scene.pyramid, boxes, queries, tokens, tasks)
            if self.with_cp and self.training:
                boxes, queries, tokens, logits = checkpoint(block, *inputs, use_reentrant=False)
            else:
                boxes, queries, tokens, logits = block(*inputs)
            all_boxes.append(boxes)
            all_logits.append(logits)
            boxes = boxes.detach()
        return Stages(torch.stack(all_boxes), torch.stack(all_logits), cell_logits)

    def loss(
        self, maps: Sequence[Tensor], proposals: InstanceList | None, samples: SampleList
    ) -> dict[str, Tensor]:
        """The losses of a batch in which each image has its own task."""
        if any('text' not in sample for sample in samples):
            raise UserError(
                'OmDetHead was not told the names of the classes. Add '
                "custom_hooks = [dict(type='OmDetHook')] to the config."
            )
        tasks = [
            Task(image, asked.phrases, tuple(range(len(asked.names))), asked.caption)
            for image, asked in enumerate(map(self.request, samples))
        ]
        scene = self.look(maps, *starting_point(proposals, samples, maps[0].device))
        stages = self(scene, self.text_encoder(tasks))
        with torch.autocast(maps[0].device.type, enabled=False):
            losses = self.set_loss(stages.boxes[1:], stages.logits, samples)
            if isinstance(scene.start, Cells):
                assert self.dense is not None
                cells, logits = scene.start, stages.cell_logits[None]
                # Cells are matched by where they lie, which teaches sooner than their guesses do.
                by_place = (
                    cells.priors[None],
                    (PADDING_LOGIT * cells.padding)[None, ..., None].expand_as(logits),
                )
                dense = self.set_loss(
                    cells.boxes[None], logits, samples, self.dense.matches, by_place
                )
                losses |= {f'dense.{name}': value for name, value in dense.items()}
        return losses

    def predict(
        self,
        maps: Sequence[Tensor],
        proposals: InstanceList | None,
        samples: SampleList,
        rescale: bool = False,
    ) -> InstanceList:
        """Detections of each image; ``labels`` index the names that it was given."""
        asked = prediction.questions(self, [self.request(sample) for sample in samples])
        scene = self.look(maps, *starting_point(proposals, samples, maps[0].device))
        found = prediction.answer(self, scene, asked.words)
        return prediction.report(self, asked, found, samples, rescale)

    def request(self, sample: DetDataSample) -> Wording:
        """What a sample asks for."""
        names = sample.text if 'text' in sample else list(self.text_encoder.labels)
        if isinstance(names, str):  # mmdet's own way to write a list: 'cat . dog .'
            names = [name.strip() for name in names.removesuffix(' .').split(' . ')]
        if not names:
            raise UserError('There is nothing to find: this model needs labels or a caption.')
        phrases = map(sample.get('phrases', {}).get, names, self.text_encoder.phrases_for(names))
        return Wording(tuple(names), tuple(phrases), sample.get('caption'))


def starting_point(
    proposals: InstanceList | None, samples: SampleList, device: torch.device
) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
    """The last two arguments of ``OmDetHead.look``."""
    sizes = sent([sample.img_shape for sample in samples], device)
    if proposals is None:
        return sizes, None
    boxes, queries = (
        torch.stack([own[key] for own in proposals]) for key in ('bboxes', 'features')
    )
    return sizes, (boxes, queries)
