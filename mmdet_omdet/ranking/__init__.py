"""Scores that rank pre-trained detectors without fine-tuning."""

from mmdet_omdet.ranking.scores.arrays import iou_logme, logme, u_logme

__all__ = ['iou_logme', 'logme', 'u_logme']
