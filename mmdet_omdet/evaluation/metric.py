"""The mmengine metric that reports each data set of a mixture on its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from mmdet_omdet.evaluation.average_precision import average_precision
from mmdet_omdet.evaluation.recall import grounding_recall
from mmdet_omdet.evaluation.results import ImageResult
from mmdet_omdet.evaluation.rules import Rules
from mmdet_omdet.formats.class_names import match_names
from mmdet_omdet.formats.records import ANY_CLASS
from mmdet_omdet.progress import note

CONFIDENT_SCORE = 0.3  # the default threshold of detections


def with_mean(report: Mapping[str, dict]) -> dict[str, dict]:
    """Add the mean over the data sets of each figure that all of them have."""
    rows = list(report.values())
    shared = [k for k in rows[0] if all(isinstance(row.get(k), float) for row in rows)]
    return {**report, 'mean': {key: float(np.mean([row[key] for row in rows])) for key in shared}}


@METRICS.register_module()
class OmDetMetric(BaseMetric):
    """AP for each detection set and Recall@k for each grounding set of an ``OmDetMixture``.

    The keys are 'DATA SET/FIGURE'. 'report' holds the same nested, with AP by class.

    Args:
        mean: Also report the mean over the data sets.
        classes: The names of a fixed-class detector's outputs, if not the data set's own order.
        merged: Also ask an OmDet for each set's labels together with its others. 'AP_merged' is
            then the AP of the set's own classes. A box for another label is neither right nor
            wrong in it, and 'other_labels' is the share of images with a confident one.
    """

    def __init__(
        self, mean: bool = False, classes: Sequence[str] | None = None, merged: bool = True
    ) -> None:
        self.default_prefix = ''
        super().__init__()
        self.mean = mean
        self.classes = classes
        self.merged = merged
        self._remarked: set[str] = set()

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Keep each image's truth and detections."""
        for sample in data_samples:
            record, found = sample['record'], sample['pred_instances']
            boxes, scores, labels = _arrays(found)
            if record.caption is not None:
                labels = np.unique(record.labels[record.labels != ANY_CLASS])[labels]
            elif self.classes is not None:
                own = match_names(sample['text'], self.classes)
                ids = {own.get(name): index for index, name in enumerate(sample['text'])}
                labels = np.array([ids.get(name, -1) for name in self.classes])[labels]
            keep = labels >= 0
            result = ImageResult(record, boxes[keep], scores[keep], labels[keep])
            if 'merged' in found:
                boxes, scores, labels = _arrays(found['merged'])
                keep = labels < len(sample['text'])
                result.merged = ImageResult(record, boxes[keep], scores[keep], labels[keep])
                result.has_other_label = bool((scores[~keep] >= CONFIDENT_SCORE).any())
            self.results.append((sample['data_set'], result))

    def compute_metrics(self, results: list[tuple[str, ImageResult]]) -> dict[str, Any]:
        """Score each data set."""
        by_set = defaultdict(list)
        for name, result in results:
            by_set[name].append(result)
        report = {}
        for name, images in by_set.items():
            facts = self.dataset_meta['sets'][name]
            figures: dict[str, Any]
            if images[0].record.caption is None:
                figures = self._detection_figures(name, images, facts)
            else:
                figures = grounding_recall(images)
            report[name] = dict(split=facts['split'], images=len(images)) | figures
        if self.mean:
            report = with_mean(report)
        flat = {
            f'{name}/{key}': value
            for name, figures in report.items()
            for key, value in figures.items()
            if isinstance(value, float)
        }
        return flat | {'report': report}

    def _detection_figures(self, name: str, images: list[ImageResult], facts: dict) -> dict:
        rules = Rules.of(images, facts['rules'])
        if rules.remark and name not in self._remarked:  # Training validates many times.
            self._remarked.add(name)
            note(f'{name}: {rules.remark}')
        figures = dict(rules=rules.name, max_detections=rules.cap) | average_precision(
            images, facts['classes'], facts['frequency'], facts['groups'], rules
        )
        if 'AP' in figures and (merged := [image.merged for image in images if image.merged]):
            figures['AP_merged'] = average_precision(merged, facts['classes'], {}, {}, rules)['AP']
            figures['other_labels'] = float(np.mean([image.has_other_label for image in images]))
        return figures


def _arrays(found: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    boxes, scores = (found[key].float().cpu().numpy() for key in ('bboxes', 'scores'))
    return boxes, scores, found['labels'].cpu().numpy()
