"""Start the queries from the image instead of from learned boxes, which trains much faster."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torchvision.ops import nms

from mmdet_omdet.models.boxes import iou, refine
from mmdet_omdet.models.label_scores import PADDING_LOGIT, LabelScores
from mmdet_omdet.models.task import EncodedTasks

PRIOR_SIDE = 3  # in cells
CANDIDATES_PER_QUERY = 6


@dataclass
class Cells:
    """The n cells of the pyramid: (B, n, d) features, (B, n, 4) boxes before and after
    regression, and (B, n) whether they lie in the padding."""

    features: Tensor
    priors: Tensor
    boxes: Tensor
    padding: Tensor


@MODELS.register_module()
class DenseProposals(nn.Module):
    """Each cell predicts a box and scores for the task's labels; the best become the queries.

    Args:
        num_queries: For an ordinary image. Crowded ones get more.
        objects: How many a usual training image had, and how many the most crowded one.
        matches: How many cells are trained on each object.
        iou_threshold: A proposal that overlaps a better one by more than this is taken last.
    """

    def __init__(
        self,
        dim: int,
        num_queries: int = 300,
        matches: int = 4,
        iou_threshold: float = 0.7,
        objects: tuple[int, int] = (0, 0),
    ) -> None:
        super().__init__()
        self.num_queries = num_queries
        self.objects = objects
        self.matches = matches
        self.iou_threshold = iou_threshold
        self.cell_layer = nn.Sequential(nn.Linear(dim, dim), nn.LayerNorm(dim), nn.ReLU())
        self.fc_reg = nn.Linear(dim, 4)
        self.label_scores = LabelScores(dim)
        self.to_query = nn.Sequential(nn.Linear(dim, dim), nn.LayerNorm(dim))
        nn.init.normal_(self.fc_reg.weight, std=0.001)
        nn.init.zeros_(self.fc_reg.bias)

    def cells(self, maps: Sequence[Tensor], strides: Sequence[int], sizes: Tensor) -> Cells:
        """The part that no task affects. ``sizes`` is (B, 2): unpadded heights and widths."""
        maps = maps[: len(strides)]
        features = self.cell_layer(torch.cat([m.flatten(2).transpose(1, 2) for m in maps], 1))
        grid = torch.cat([_grid(m, stride) for m, stride in zip(maps, strides, strict=True)])
        corners, sides = grid[:, :2], grid[:, 2:]
        centres, reach = corners + sides / 2, sides * PRIOR_SIDE / 2
        priors = torch.cat([centres - reach, centres + reach], 1)
        priors = priors.expand(features.shape[0], -1, -1)
        boxes = refine(priors, self.fc_reg(features))
        return Cells(features, priors, boxes, (corners >= sizes.flip(1)[:, None]).any(2))

    def forward(
        self, cells: Cells, tasks: EncodedTasks, count: int
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """(R, N, 4) boxes, (R, N, d) queries, the cells' (R, n, k) logits, and the chosen cells."""
        boxes, logits = cells.boxes.detach()[tasks.images], self.logits(cells, tasks)
        best = self._select(boxes, logits.detach().amax(2), count)
        rows = tasks.images[:, None] * logits.shape[1] + best
        features = cells.features.flatten(0, 1).index_select(0, rows.flatten())
        return take(boxes, best), self.to_query(features.view(*best.shape, -1)), logits, best

    def logits(self, cells: Cells, tasks: EncodedTasks) -> Tensor:
        """(R, n, k) for every cell."""
        logits = self.label_scores(cells.features.index_select(0, tasks.images), tasks)
        return logits.masked_fill(cells.padding[tasks.images, :, None], PADDING_LOGIT)

    def stand_ins(self, cells: Cells, logits: Tensor) -> tuple[Tensor, Tensor] | None:
        """Cells are matched by where they lie, which teaches sooner than their guesses do."""
        return cells.priors[None], (PADDING_LOGIT * cells.padding)[..., None].expand_as(logits)

    def _select(self, boxes: Tensor, scores: Tensor, count: int) -> Tensor:
        scores, order = scores.topk(min(CANDIDATES_PER_QUERY * count, scores.shape[1]))
        demoted = scores + self._repeats(take(boxes, order), count) * (PADDING_LOGIT / 100)
        return order.gather(1, demoted.topk(min(count, order.shape[1])).indices)

    def _repeats(self, boxes: Tensor, count: int) -> Tensor:
        """(R, n): which of the (R, n, 4) boxes, best first, NMS would remove."""
        if count <= self.num_queries or torch.onnx.is_in_onnx_export():
            # In matrix form, where a suppressed box still suppresses: batched, with fixed shapes.
            return iou(boxes[:, :, None], boxes[:, None]).triu(1).amax(1) > self.iou_threshold
        repeats = torch.ones_like(boxes[..., 0], dtype=torch.bool)
        falling = -torch.arange(boxes.shape[1], device=boxes.device).float()
        for own, candidates in zip(repeats, boxes, strict=True):
            own[nms(candidates, falling, self.iou_threshold)] = False
        return repeats


def _grid(level: Tensor, stride: int) -> Tensor:
    """x, y of each cell's top left corner, and its side, in pixels."""
    rows, columns = (torch.arange(n, device=level.device).float() for n in level.shape[2:])
    y, x = torch.meshgrid(rows, columns, indexing='ij')
    return torch.stack([x, y, torch.ones_like(x)], 2).flatten(0, 1) * stride


def take(values: Tensor, indices: Tensor) -> Tensor:
    """(R, m, c): the rows of (R, n, c) values at (R, m) indices."""
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[2]))
