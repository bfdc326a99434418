"""OWL's text tower, and how far training may overrule what OWL says of each word."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from mmdet_omdet.models.task import EncodedTasks
from mmdet_omdet.models.text_encoder import SAME_FEATURE, TextEncoder
from mmdet_omdet.models.text_tower import TextTower

WORD_BREAK = re.compile(r'_|(?<=\w)-(?=\w)|(?<=[a-z])(?=[A-Z][a-z])')
ARTICLE = re.compile(r'(an?|the|some) ', re.IGNORECASE)
# What was learned counts half for a label with so many images, and for any other word once the
# training data had so many phrases.
HALF_TRUST_IMAGES, HALF_TRUST_PHRASES = 3, 1000
ANY_WORD = ''


class OwlTextTower(TextTower):
    """Its features lie in the space of the image tower's scorers."""

    def _spoken(self, phrase: str) -> str:
        words = WORD_BREAK.sub(' ', phrase)
        return f'a photo of {"" if ARTICLE.match(words) else "a "}{words}'

    def _text_part(self, model: Any) -> Any:
        self._projection = model.text_projection.weight.detach().float()
        return super()._text_part(model)

    def _features(self, states: Tensor) -> Tensor:
        directions = F.normalize(states @ self._projection.T.to(states))
        return directions * directions.shape[1] ** 0.5


@dataclass
class OpenTasks(EncodedTasks):
    """Attributes:
    directions: (R, k, p + 1) each label's unit feature, followed by a one.
    trust: (R, 1, k) the share of the learned changes that applies to each label.
    """

    directions: Tensor
    trust: Tensor


@MODELS.register_module()
class OwlTextEncoder(TextEncoder):
    """A ``TextEncoder`` that knows how much training has taught about each phrase.

    A word that had no training image keeps the start's scores and boxes, so tuning on one data set
    does not spoil other words, and a label with few images moves only a little.
    """

    starts_with_words = True
    tower_class = OwlTextTower

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.trust = {ANY_WORD: 0.0}

    def expect(self, images: Sequence[Sequence[str]], weight: int) -> None:
        """Trust the phrases of these training images, each of which stands for ``weight``."""
        counts = Counter(phrase for image in images for phrase in set(image))
        general = len(counts) / (len(counts) + HALF_TRUST_PHRASES)
        self.trust = {ANY_WORD: max(self.trust[ANY_WORD], general)} | {
            phrase: count / (count + HALF_TRUST_IMAGES / weight)
            for phrase, count in counts.items()
            if phrase in self.rows
        }

    def embed(self, *words: Tensor) -> OpenTasks:
        """Also keep the tower's own features, and look up each label's trust by them."""
        directions = F.normalize(words[3].float(), dim=-1)
        trust = directions.new_ones(len(directions), 1, directions.shape[1])
        if not self.training:
            trust = trust * self.trust[ANY_WORD]
        if not self.training and self.rows:
            own = directions.new_tensor([self.trust.get(phrase, 0.0) for phrase in self.rows])
            with torch.autocast(directions.device.type, enabled=False):
                is_same = directions @ F.normalize(self._prompted_table()).T > SAME_FEATURE
            trust = trust.maximum((is_same * own).amax(2)[:, None])
        directions = F.pad(directions, (0, 1), value=1)
        return OpenTasks(**vars(super().embed(*words)), directions=directions, trust=trust)

    def _stored_words(self) -> dict[str, Any]:
        return super()._stored_words() | dict(trust=self.trust)

    def _restore_words(self, words: dict[str, Any]) -> None:
        super()._restore_words(words)
        self.trust = words['trust']
