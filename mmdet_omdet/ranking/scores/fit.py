"""LogME, U-LogME (Eq. 5) and IoU-LogME (Eq. 6) of one model, and the steps between them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmdet_omdet.ranking.scores.evidence import Spectrum
from mmdet_omdet.ranking.scores.moments import BORDER, CENTRE, ONE, PIXEL, Moments
from mmdet_omdet.ranking.scores.objects import Features, Objects, blocks


@dataclass(frozen=True)
class Fit:
    """The linear models of one set of objects.

    Attributes:
        evidence: ``logme`` and ``u_logme``, and the ablations of Tables 4 and 5 between them:
            ``border_norm``, ``center_norm`` and ``joint_coordinates``.
        weights: (classes, 4, channels) m of U-LogME; zero for a class without a box.
    """

    evidence: dict[str, float]
    weights: np.ndarray

    @classmethod
    def of(cls, moments: Moments) -> 'Fit':
        spectrum = Spectrum.of(moments.gram, round(moments.counts.sum()))
        present = moments.counts > 0
        cross, squares = moments.cross[present], moments.squares[present]
        channels = cross.shape[-1]

        classes = 0.0
        if len(cross) > 1:
            classes = spectrum.separate_evidence(cross[:, ONE], squares[:, ONE])
        all_cross, all_squares = cross.sum(axis=0), squares.sum(axis=0)
        evidence = {
            name: classes + spectrum.separate_evidence(all_cross[form], all_squares[form])
            for name, form in [('logme', PIXEL), ('border_norm', BORDER), ('center_norm', CENTRE)]
        }
        joint, _ = spectrum.joint_evidence(all_cross[CENTRE], all_squares[CENTRE])
        evidence['joint_coordinates'] = classes + joint
        evidence['u_logme'], unified = spectrum.joint_evidence(
            cross[:, CENTRE].reshape(-1, channels), squares[:, CENTRE].ravel()
        )
        weights = np.zeros((len(present), 4, channels))
        weights[present] = unified.reshape(-1, 4, channels)
        return cls(evidence, weights)


def fitted_ious(
    features: Features, objects: Objects, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows, and the (fits, rows) IoU of each object's own-class block of F m with its box.

    Args:
        weights: (classes, 4, fits, channels) m of several fits, which share the pass over F.
    """
    class_count, _, fits, channels = weights.shape
    stacked = weights.reshape(class_count, 4 * fits, channels)
    for block in blocks(features, objects):
        fitted = np.empty((4 * fits, len(block.rows)))
        for label, part in block.classes:
            fitted[:, part] = stacked[label] @ block.features[part].T
        truth = objects.boxes[block.rows].T.astype(np.float64, order='C')
        yield block.rows, centre_iou(fitted.reshape(4, fits, -1), truth[:, None])


def score_all(features: Features, objects: Objects, moments: Moments) -> dict[str, float]:
    """Every value of ``Fit.evidence``, and ``iou_logme``."""
    fit = Fit.of(moments)
    total = sum(ious.sum() for _, ious in fitted_ious(features, objects, fit.weights[:, :, None]))
    return {**fit.evidence, 'iou_logme': float(total / len(objects))}


def centre_iou(fitted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Both are cx, cy, w, h along the first axis. A negative size counts as zero."""
    size, true_size = fitted[2:].clip(min=0), truth[2:]
    reach = (size + true_size) / 2 - np.abs(fitted[:2] - truth[:2])
    overlap = np.minimum(reach, np.minimum(size, true_size)).clip(min=0).prod(axis=0)
    union = size.prod(axis=0) + true_size.prod(axis=0) - overlap
    return overlap / np.maximum(union, np.finfo(float).tiny)
