"""From an entry of a zoo to its network."""

import json
from typing import Any

from mmdet_omdet.zoo.building import quietly
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_detectors import Blueprint, saved_weights, stored_detector
from mmdet_omdet.zoo.hf_models import hf_network, hf_normalisation, load_hf_network
from mmdet_omdet.zoo.mmdet_models import load_mmdet_network
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.timm_models import load_timm_network


def load_network(entry: ZooEntry, settings: dict[str, Any] | None = None) -> Network:
    """The backbone and neck as their own library builds them, with every weight loaded.

    Given the ``settings`` of a timm or hf network, it reads no file and leaves the weights to you.
    """
    with quietly():
        if entry.timm or entry.hf:
            network = (load_timm_network if entry.timm else load_hf_network)(entry, settings)
        elif stored := stored_detector(entry):
            plan, state = Blueprint(**stored.model['blueprint']), saved_weights(stored.state_dict)
            settings = plan.settings(len(stored.model.get('classes', ())))
            normalisation = hf_normalisation(json.loads(plan.images))
            network = hf_network(settings, normalisation, state, entry.checkpoint)
        else:
            network = load_mmdet_network(entry)
    network.parts.requires_grad_(False).eval()
    return network
