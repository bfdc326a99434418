"""Export OmDet as an ONNX graph whose labels are an input."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from torch import Tensor, nn

from mmdet_omdet.apis.export_files import INPUTS, check_export, label_file_for
from mmdet_omdet.apis.inferencer import OmDetInferencer
from mmdet_omdet.models.crowds import queries_for
from mmdet_omdet.storage.atomic import atomic_path


class _Graph(nn.Module):
    """One image and one task, from raw pixels to every query's box and scores."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.proposals = None
        if model.with_rpn:
            unit = DetDataSample(metainfo=dict(img_shape=(1, 1)))
            learned = model.rpn_head.predict([torch.zeros(1)], [unit])[0]
            self.proposals = learned.bboxes[None], learned.features[None]

    def forward(self, image: Tensor, size: Tensor, label_features: Tensor) -> tuple[Tensor, Tensor]:
        preprocessor, head = self.model.data_preprocessor, self.model.roi_head
        pixels = image.permute(2, 0, 1)[None].float()
        pixels = pixels.flip(1) if preprocessor._channel_conversion else pixels
        rows, columns = (torch.arange(extent) for extent in image.shape[:2])
        inside = (rows[:, None] < size[0]) & (columns < size[1])
        maps = self.model.extract_feat((pixels - preprocessor.mean) / preprocessor.std * inside)

        extent = size.flip(0).repeat(2).float()
        proposals = self.proposals and (self.proposals[0] * extent, self.proposals[1])
        scene = head.look(maps, size[None], proposals)
        labels = label_features[None], (label_features[None] == 0).all(2)
        words = head.narrowed(scene, (torch.zeros(1, dtype=torch.long), *labels, *labels))
        tasks = head.text_encoder.embed(*words)
        if head.dense:  # A graph cannot add queries, so it has enough for any training image.
            scene.queries = queries_for(head.dense.objects[1], head.dense.num_queries)
        stages = head(scene, tasks)
        return stages.boxes[-1, 0].clamp(min=0).minimum(extent), stages.logits[-1, 0].sigmoid()


def export(
    inferencer: OmDetInferencer,
    out: Path,
    shape: tuple[int, int] | None = None,
    labels: list[str] | None = None,
) -> Path:
    """Write the graph to ``out``, and return the file beside it that holds label features.

    Args:
        shape: Height and width of the input; by default a square that fits any test image.
        labels: Whose features to write; by default the model's own labels.
    """
    check_export(out)
    features = inferencer.label_features(labels)
    resize = next(step for step in inferencer.pipeline.transforms if hasattr(step, 'scale'))
    multiple = inferencer.model.data_preprocessor.pad_size_divisor
    height, width = (math.ceil(n / multiple) * multiple for n in shape or [max(resize.scale)] * 2)
    example = (
        torch.zeros(height, width, 3, dtype=torch.uint8),
        torch.tensor([height, width]),
        torch.randn(3, features.shape[1]),
    )
    with _quiet_exporter(), torch.no_grad():
        program = torch.onnx.export(
            _Graph(inferencer.model).eval(),
            example,
            input_names=INPUTS,
            output_names=['boxes', 'scores'],
            dynamic_shapes=(None, None, {0: torch.export.Dim.DYNAMIC}),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    label_file = label_file_for(out)
    # An earlier graph and its features fit only each other, so neither is replaced alone.
    with atomic_path(label_file) as new_features, atomic_path(out) as new_graph:
        np.savez(new_features, names=labels or inferencer.labels, features=features)
        program.save(new_graph, external_data=False)
    return label_file


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            yield
    finally:
        logging.disable(level)
