"""Made-up detections, scored the way that ``omdet test`` scores a model's."""

from pathlib import Path

import numpy as np
import torch

from mmdet_omdet.datasets.mixture import OmDetMixture
from mmdet_omdet.evaluation.metric import OmDetMetric


def scored(path, detections, split='all', times=1):
    """The report on a data set. Each image's stem has rows of x, y, w, h, score and label."""
    data, metric = OmDetMixture(sources=[str(path)], split=split, test_mode=True), OmDetMetric()
    metric.dataset_meta = data.metainfo
    samples = [data.get_data_info(index) for index in range(len(data))]
    for sample in samples:
        rows = torch.tensor(np.reshape(detections[Path(sample['img_path']).stem], (-1, 6)))
        corners = torch.cat([rows[:, :2], rows[:, :2] + rows[:, 2:4]], 1)
        sample['pred_instances'] = dict(bboxes=corners, scores=rows[:, 4], labels=rows[:, 5].long())
    for _ in range(times):
        metric.process({}, samples)
        (report,) = metric.evaluate(len(samples))['report'].values()
    return report
