"""Object features the plain way: stock ``extract_feat``, Eq. 3 box by box, and mmcv's RoIAlign.

It uses nothing of this package, so that the classic install can run it:
``python stock_features.py JOB OUT``.
"""

import math
import sys

import torch


def level_of(box, strides):
    """Eq. 3 with its two overrides, as an index into ``strides``."""
    width, height = box[2] - box[0], box[3] - box[1]
    if max(width, height) < 64:
        return 0
    if max(width, height) > 512:
        return len(strides) - 1
    level = math.floor(4 + math.log2(math.sqrt(max(width * height, 1e-9)) / 224))
    return min(max(level - round(math.log2(strides[0])), 0), len(strides) - 1)


def pool(maps, strides, boxes):
    """The mean of each box's aligned 7x7 RoIAlign on its level."""
    from mmcv.ops import roi_align

    rois = torch.cat([torch.nn.functional.pad(own, (1, 0), value=i) for i, own in enumerate(boxes)])
    levels = torch.tensor([level_of(roi[1:], strides) for roi in rois.tolist()])
    features = torch.empty(len(rois), maps[0].shape[1])
    for level, stride in enumerate(strides):
        own = levels == level
        if own.any():
            source = maps[level].contiguous()
            cells = roi_align(source, rois[own].to(source), 7, 1 / stride, 2, 'avg', True)
            features[own] = cells.mean((2, 3)).cpu()
    return features


@torch.no_grad()
def stock_features(detector, strides, images, boxes):
    """``images`` are unpadded (3, H, W) BGR bytes."""
    detector.data_preprocessor.pad_size_divisor = 32
    pixels = detector.data_preprocessor({'inputs': images})['inputs']
    return pool(detector.extract_feat(pixels), strides, boxes)


def main(job_file, out_file):
    import mmdet.models  # noqa: F401
    from mmdet.registry import MODELS
    from mmengine import Config, init_default_scope

    for name in ('kaiming_uniform_', 'kaiming_normal_', 'xavier_uniform_'):
        setattr(torch.nn.init, name, lambda tensor, *args, **kwargs: tensor)  # All are loaded.
    init_default_scope('mmdet')
    job, features = torch.load(job_file), {}
    for name, (config, weights, strides) in job['models'].items():
        detector = MODELS.build(Config({'model': config}).model).eval()
        detector.load_state_dict(weights)
        features[name] = stock_features(detector, strides, job['images'], job['boxes'])
    torch.save(features, out_file)


if __name__ == '__main__':
    main(*sys.argv[1:])
