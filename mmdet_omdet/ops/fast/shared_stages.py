"""Run a ResNet stage once for all the networks that have the same one.

Most detectors freeze the stem and first stage of an ImageNet backbone, so in a zoo these are the
same in many models. They also have the largest maps.
"""

import hashlib
from collections import defaultdict
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.exact_class import is_mmdet_resnet

_ALIKE: defaultdict[bytes, WeakSet[nn.Module]] = defaultdict(WeakSet)


def share_stages(network: nn.Module, dtype: torch.dtype) -> None:
    """Equal stages answer for each other when they are given the very same tensor."""
    backbone: Any
    for backbone in list(filter(is_mmdet_resnet, network.modules())):
        stages = [getattr(backbone, name) for name in backbone.res_layers]
        # The stem moves into the first stage, whose input is then the pixels themselves.
        stem = ['stem'] if backbone.deep_stem else ['conv1', backbone.norm1_name, 'relu']
        stem += ['maxpool'] * hasattr(backbone, 'maxpool')
        stages[0].insert(0, nn.Sequential(*(getattr(backbone, name) for name in stem)))
        for name in stem:
            setattr(backbone, name, nn.Identity())
        for stage in stages:
            digest = hashlib.sha256(repr((stage, dtype)).encode())
            for values in stage.state_dict().values():
                digest.update(values.contiguous().numpy().data)
            _ALIKE[key := digest.digest()].add(stage)
            stage.forward = partial(_forward, stage, key)


def _forward(stage: nn.Module, key: bytes, maps: Tensor) -> Tensor:
    # The output is kept on the input, and so is freed with it.
    outputs = vars(maps).setdefault('stage_outputs', {}) if len(_ALIKE[key]) > 1 else {}
    if key not in outputs:
        outputs[key] = type(stage).forward(stage, maps)
    return outputs[key]
