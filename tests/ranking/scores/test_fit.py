import numpy as np
import pytest
from support.evidence import direct_evidence, direct_logme
from support.objects import as_objects, make_objects

from mmdet_omdet.ranking.scores.fit import Fit
from mmdet_omdet.ranking.scores.moments import Moments


@pytest.mark.parametrize('classes', [1, 3])
def test_logme_and_its_ablations_add_the_evidence_of_classes_and_boxes(classes):
    features, boxes, labels = make_objects(50, 8, classes)
    cx, cy, w, h = boxes.T
    corners = np.stack([cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2], axis=1)
    of_classes = direct_logme(features, np.eye(classes)[labels]) if classes > 1 else 0
    of_boxes = {
        'logme': direct_logme(features, corners * [640, 480, 640, 480]),
        'border_norm': direct_logme(features, corners),
        'center_norm': direct_logme(features, boxes),
        'joint_coordinates': direct_evidence(features, boxes)[0],
    }
    evidence = Fit.of(Moments.of(features, as_objects(boxes, labels))).evidence
    for name, expected in of_boxes.items():
        assert evidence[name] == pytest.approx(of_classes + expected, abs=1e-5), name
