"""Lift what keeps an OmDet from inventing objects, where the user asks for that."""

from mmdet_omdet.models.interface import Detector
from mmdet_omdet.zoo.checkpoint import Checkpoint


def lift_guards(detector: Detector, stored: Checkpoint, any_word: bool, anywhere: bool) -> None:
    """Set the head's options of these names; False leaves one as the model's config has it."""
    if not detector.reads_names:
        return
    # Of the several data sets of a 0.3.0 model, one may have had captions.
    is_unsaid = detector.text_encoder.read_captions is None and len(stored.data['train']) > 1
    head = detector.model.roi_head
    head.any_word |= any_word or is_unsaid
    head.anywhere |= anywhere
