"""How each family of open-vocabulary detectors is asked for phrases, and gives its answer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

Stages = tuple[Tensor, Tensor]
"""(S, B, N, 4) centres and sizes from 0 to 1, and (S, B, N, k) logits. The last stage counts;
the others exist only in training."""

REMEMBERED_PHRASES = 10_000


class Family:
    """Calls one of transformers' models. Its text tower is frozen, and so gives steady features.

    Attributes:
        nms_threshold: If set, a box may have several labels, and overlaps are suppressed. That is
            how the family's processor in transformers chooses detections.
    """

    score_threshold = 0.3
    nms_threshold: float | None = None

    def __init__(self, model: Any, tokenizer: str, padding: int) -> None:
        from tokenizers import Tokenizer

        self.model, self.tokenizer = model, Tokenizer.from_str(tokenizer)
        self.tokenizer.enable_padding(pad_id=padding)
        self.tokenizer.enable_truncation(self.context)

    @property
    def context(self) -> int:
        return self.model.config.text_config.max_position_embeddings

    @property
    def text_tower(self) -> list[nn.Module]:
        raise NotImplementedError

    def passes(self, phrases: Sequence[str]) -> list[range]:
        """The phrases that can be asked for at once."""
        return [range(len(phrases))]

    def __call__(self, pixels: Tensor, phrases: Sequence[str]) -> Stages:
        raise NotImplementedError

    def _tokens(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The ids and their mask."""
        rows = [(own.ids, own.attention_mask) for own in self.tokenizer.encode_batch(list(texts))]
        ids, mask = torch.tensor(rows, device=self.model.device).unbind(1)
        return ids, mask


class Owl(Family):
    """OWL-ViT and OWLv2."""

    score_threshold = 0.15

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._features: dict[str, Tensor] = {}

    @property
    def text_tower(self) -> list[nn.Module]:
        both = getattr(self.model, self.model.config.model_type)
        return [both.text_model, both.text_projection]

    def __call__(self, pixels: Tensor, phrases: Sequence[str]) -> Stages:
        model = self.model
        is_resized = set(pixels.shape[2:]) != {model.config.vision_config.image_size}
        grid = model.image_embedder(pixels, interpolate_pos_encoding=is_resized)[0]
        tokens = grid.flatten(1, 2)
        queries = self._queries(phrases).to(tokens).expand(len(pixels), -1, -1)
        boxes = model.box_predictor(tokens, grid, is_resized)
        return boxes[None], model.class_predictor(tokens, queries)[0][None]

    def _queries(self, phrases: Sequence[str]) -> Tensor:
        if len(self._features) > REMEMBERED_PHRASES:
            self._features.clear()
        if new := [phrase for phrase in phrases if phrase not in self._features]:
            tower, projection = self.text_tower
            features = nn.functional.normalize(projection(tower(*self._tokens(new))[1]))
            self._features.update(zip(new, features.cpu(), strict=True))
        return torch.stack([self._features[phrase] for phrase in phrases])


class Turbo(Family):
    """OmDet-Turbo, which remembers the features of its labels and tasks by itself."""

    nms_threshold = 0.5

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.model.language_cache_class.capacity = REMEMBERED_PHRASES

    @property
    def text_tower(self) -> list[nn.Module]:
        return [self.model.language_backbone]

    def __call__(self, pixels: Tensor, phrases: Sequence[str]) -> Stages:
        images, seen = len(pixels), []
        labels = self._tokens([*phrases] * images)
        tasks = self._tokens([f'Detect {", ".join(phrases)}.'] * images)
        # The model's own output has only the last of the decoder's layers.
        with self.model.decoder.register_forward_hook(lambda *call: seen.append(call[2])):
            self.model(pixels, *labels, *tasks, torch.full((images,), len(phrases)))
        (output,) = seen
        boxes, logits = output.decoder_coords, output.decoder_classes
        if self.model.training:
            boxes = torch.cat([output.encoder_coord_logits[None], boxes])
            logits = torch.cat([output.encoder_class_logits[None], logits])
        return boxes, logits


class GroundingDino(Family):
    """Also MM-Grounding-DINO. A phrase has the logit of its best token."""

    @property
    def context(self) -> int:
        return self.model.config.max_text_len

    @property
    def text_tower(self) -> list[nn.Module]:
        return [self.model.model.text_backbone]

    def passes(self, phrases: Sequence[str]) -> list[range]:
        starts, used = [0], 0
        encodings = self.tokenizer.encode_batch(
            list(map(_clause, phrases)), add_special_tokens=False
        )
        for index, encoding in enumerate(encodings):
            length = sum(encoding.attention_mask)
            if used and used + length > self.context - 2:  # The sentence has a start and an end.
                starts.append(index)
                used = 0
            used += length
        return list(map(range, starts, [*starts[1:], len(phrases)]))

    def __call__(self, pixels: Tensor, phrases: Sequence[str]) -> Stages:
        sentence = self.tokenizer.encode(list(map(_clause, phrases)), is_pretokenized=True)
        ids = torch.tensor([sentence.ids] * len(pixels), device=pixels.device)
        output = self.model(pixels, ids)
        boxes, logits = output.pred_boxes[None], output.logits[None]
        if self.model.training and output.enc_outputs_class is not None:
            chosen = output.enc_outputs_class.amax(2, True).topk(boxes.shape[2], 1).indices
            first_boxes = output.enc_outputs_coord_logits.take_along_dim(chosen, 1).sigmoid()
            boxes = torch.cat([first_boxes[None], boxes])
            logits = torch.cat([output.enc_outputs_class.take_along_dim(chosen, 1)[None], logits])
        spans: Any = map(sentence.word_to_tokens, range(len(phrases)))
        words = [logits[..., first : max(end - 1, first + 1)] for first, end in spans]
        return boxes, torch.stack([tokens.amax(-1) for tokens in words], -1)


@lru_cache(REMEMBERED_PHRASES)
def _clause(phrase: str) -> str:
    """A full stop ends each phrase, so there must be none inside."""
    return phrase.lower().replace('.', ' ').replace('?', ' ').strip() + '.'


FAMILIES: dict[str, type[Family]] = {
    'owlvit': Owl,
    'owlv2': Owl,
    'omdet-turbo': Turbo,
    'grounding-dino': GroundingDino,
    'mm-grounding-dino': GroundingDino,
}
