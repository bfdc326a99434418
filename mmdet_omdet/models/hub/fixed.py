"""The detectors that ``AutoModelForObjectDetection`` loads, with transformers' own loss."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_xyxy_to_cxcywh
from mmengine.structures import InstanceData
from torch import Tensor

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.class_names import match_names
from mmdet_omdet.models.crowds import FULL, note_too_few
from mmdet_omdet.models.hub.base import HubModel, alike, stacked
from mmdet_omdet.models.hub.pixels import View
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.storage.plain_config import to_plain
from mmdet_omdet.zoo.building import quietly, skipping_initialisation
from mmdet_omdet.zoo.class_rows import with_classes
from mmdet_omdet.zoo.hf_detectors import Blueprint, read_detector_files, saved_weights

# The name of the rows that COCO's numbering skips.
UNUSED = 'N/A'
USUAL_CAP = 100
# Their scores are shares of a softmax, which run higher than the others' sigmoids.
_SOFTMAX = ('detr', 'yolos', 'table-transformer')


@MODELS.register_module()
class HubDetector(HubModel):
    """A DETR, RT-DETR, D-FINE or their like.

    Args:
        hf: A hub name or an absolute folder, whose weights are loaded.
        classes: The names of its outputs, if not those that it was published with.
        blueprint: A checkpoint's ``Blueprint``, in place of ``hf``.
    """

    def __init__(
        self, hf: str | None = None, classes: Sequence[str] = (), blueprint: dict | None = None
    ) -> None:
        with quietly():
            if blueprint:
                plan = Blueprint(**to_plain(blueprint))
                model = plan.network(len(classes))
            else:
                plan, theirs, weights = read_detector_files(str(hf))
                classes = classes or theirs
                model = _for_classes(plan, load_checkpoint(weights), theirs, classes)
            super().__init__(plan, model)
        self.classes = tuple(classes)
        self.score_threshold = 0.7 if model.config.model_type in _SOFTMAX else 0.5

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name in self.classes if name != UNUSED))

    def stored_config(self) -> dict[str, Any]:
        return super().stored_config() | dict(classes=self.classes)

    def inherited(self, weights: Mapping[str, Tensor], theirs: Sequence[str]) -> dict[str, Tensor]:
        """The weights of a checkpoint of this network for the classes ``theirs``, for its own."""
        with quietly():
            model = _for_classes(self.blueprint, saved_weights(weights), theirs, self.classes)
        return model.state_dict(prefix='network.model.')

    def loss(self, views: list[View]) -> dict[str, Tensor]:
        """transformers divides by the objects of one call, so calls count by their objects."""
        groups = alike(views)
        counts = [sum(len(view.sample.gt_instances) for view in group) for group in groups]
        total = 0
        for group, count in zip(groups, counts, strict=True):
            output = self.network.model(stacked(group), labels=list(map(self._target, group)))
            total += output.loss * max(count, 1) / max(sum(counts), len(groups))
        return dict(loss=total)  # type: ignore[dict-item]

    def find(self, views: list[View]) -> list[InstanceData]:
        wanted = views[0].sample.text
        asked_as = {own: name for name, own in match_names(wanted, self.labels).items()}
        positions = [wanted.index(asked_as[n]) if n in asked_as else -1 for n in self.classes]
        output = self.network.model(stacked(views))
        choose, queries = (
            self.viewer.processor.post_process_object_detection,
            output.logits.shape[1],
        )
        # Some processors keep 100 detections, however many queries a crowded image could fill.
        has_cap = queries > USUAL_CAP and 'top_k' in inspect.signature(choose).parameters
        sizes = [view.frame[:2].flip(0).tolist() for view in views]
        results = choose(output, 0, sizes, **(dict(top_k=queries) if has_cap else {}))
        if any((own['scores'] >= self.score_threshold).sum() >= FULL * queries for own in results):
            note_too_few(queries, is_dense=False)
        return [
            InstanceData(
                bboxes=found['boxes'],
                scores=found['scores'],
                labels=found['labels'].new_tensor(positions)[found['labels']],
            )
            for found in results
        ]

    def _target(self, view: View) -> dict[str, Tensor]:
        truth, text = view.sample.gt_instances, view.sample.text
        names, own = (
            [text[label] for label in truth.labels.tolist()],
            match_names(text, self.labels),
        )
        if lacking := [name for name in names if name not in own]:
            raise UserError(f'The data has the class {lacking[0]!r}. Add it to model.classes.')
        return dict(
            class_labels=truth.labels.new_tensor([self.classes.index(own[n]) for n in names]),
            boxes=bbox_xyxy_to_cxcywh(truth.bboxes / view.frame),
        )


def _for_classes(
    plan: Blueprint, weights: Mapping[str, Tensor], theirs: Sequence[str], ours: Sequence[str]
) -> Any:
    model = plan.network(len(theirs), weights)
    if tuple(ours) != tuple(theirs):
        state = with_classes(model.state_dict(), theirs, ours, plan.network)
        with skipping_initialisation():
            model = plan.network(len(ours))
        model.load_state_dict(state)
    return model
