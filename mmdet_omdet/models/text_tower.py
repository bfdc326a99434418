"""The frozen language model that turns text into features."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import progress
from mmdet_omdet.storage.cache import Cache
from mmdet_omdet.storage.digest import model_revision
from mmdet_omdet.zoo.building import quietly
from mmdet_omdet.zoo.hf_weights import without_bars

BATCH = 256
CACHED_PHRASES = 50_000
_OUTPUTS = Cache('text', code=('models', 'zoo', 'ops', 'storage'))


def with_signature(feature: Tensor, phrase: str) -> Tensor:
    """Add a direction that depends on the spelling alone, for text the tower cannot tell apart."""
    noise = np.random.RandomState(zlib.crc32(phrase.encode())).standard_normal(len(feature))
    return _standardise(feature + torch.from_numpy(noise).to(feature))


def _standardise(features: Tensor) -> Tensor:
    return F.layer_norm(features, features.shape[-1:])


class TextTower:
    """A Hugging Face text model or local folder, loaded when it is first needed.

    It is deliberately no ``nn.Module``: optimisers, checkpoints and DDP never see it.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._cache: dict[str, Tensor] = {}

    @property
    def width(self) -> int:
        """The size of a feature."""
        return int(self._remembered('width', lambda: torch.tensor(self._text_config.hidden_size)))

    def phrases(self, phrases: Sequence[str], device: torch.device) -> Tensor:
        """(n, width): each phrase encoded alone."""
        if len(self._cache) > CACHED_PHRASES:
            self._cache.clear()
        new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._cache]
        if new:
            features = self._remembered((new, device.type), lambda: self._encode(new, device))
            self._cache.update(zip(new, features, strict=True))
        return torch.stack([self._cache[phrase] for phrase in phrases]).to(device)

    def tokens(self, caption: str, device: torch.device) -> Tensor:
        """(tokens, width): the words of a caption in their context."""
        windows = self._windows([caption])['input_ids']
        states = [self._run([window], device).last_hidden_state[0] for window in windows]
        return self._features(torch.cat(states))

    def _remembered(self, question: object, compute: Callable[[], Tensor]) -> Tensor:
        """Loading the model is what takes long. After that, the disk's cache would only grow."""
        if '_model' in vars(self):
            return compute()
        question = type(self).__name__, question
        if (stored := _OUTPUTS.read((model_revision(self.name), question))) is not None:
            return torch.from_numpy(stored)
        result = compute()
        if revision := model_revision(self.name):  # Computing may have downloaded the model.
            _OUTPUTS.write((revision, question), result.numpy())
        return result

    def _encode(self, phrases: list[str], device: torch.device) -> Tensor:
        tokenised = self._windows(list(map(self._spoken, phrases)))
        windows, owners = tokenised['input_ids'], tokenised['overflow_to_sample_mapping']
        sums = torch.zeros(len(phrases), self._text_config.hidden_size)
        for batch in progress(list(_equally_long(windows)), 'Encoding labels'):
            output = self._run([windows[index] for index in batch], device)
            # Towers trained against images are read where that training read them.
            contrastive = self._text_config.model_type.endswith('_text_model')
            pooled = output.pooler_output if contrastive else output.last_hidden_state.mean(1)
            sums.index_add_(0, torch.tensor([owners[index] for index in batch]), pooled.cpu())
        features = self._features(sums)
        # An English tower reads all words of another script as the same unknown token.
        unknown = self._tokenizer.unk_token_id
        if unknown != self._tokenizer.eos_token_id:
            for row in {row for row, ids in zip(owners, windows, strict=True) if unknown in ids}:
                features[row] = with_signature(features[row], phrases[row])
        return features

    def _spoken(self, phrase: str) -> str:
        return phrase.replace('_', ' ')

    def _features(self, states: Tensor) -> Tensor:
        return _standardise(states)

    def _windows(self, texts: list[str]) -> Any:
        """Token ids. Text longer than the tower's context continues in further windows."""
        context = getattr(self._text_config, 'max_position_embeddings', 512)
        length = min(context, self._tokenizer.model_max_length)
        return self._tokenizer(
            texts, truncation=True, max_length=length, return_overflowing_tokens=True
        )

    @torch.no_grad()
    def _run(self, windows: list[list[int]], device: torch.device) -> Any:
        ids = torch.tensor(windows, device=device)
        with torch.autocast(device.type, enabled=False):
            return self._model.to(device)(input_ids=ids, attention_mask=torch.ones_like(ids))

    @cached_property
    def _text_config(self) -> Any:
        config = self._load('AutoConfig')
        return getattr(config, 'text_config', config)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._load('AutoTokenizer')

    @cached_property
    def _model(self) -> Any:
        return self._text_part(self._load('AutoModel'))

    def _text_part(self, model: Any) -> Any:
        if model.config.is_encoder_decoder:
            model = model.get_encoder()
        return getattr(model, 'text_model', model).float().eval()

    def _load(self, kind: str) -> Any:
        try:
            import transformers
        except ImportError as error:
            raise UserError(
                'New labels need the text tower, and so transformers: install the "hub" extra '
                '("hub-old-torch" beside torch 2.1).'
            ) from error
        try:
            with quietly(), without_bars():
                return getattr(transformers, kind).from_pretrained(
                    self.name, trust_remote_code=False
                )
        except UserError as error:
            raise UserError(
                f'Cannot load the text tower {self.name!r}. {error}\n'
                'Check the connection to the hub. To train with another Hugging Face model or a '
                'local folder, name it in the config as model.roi_head.text_encoder.tower.'
            ) from error


def _equally_long(windows: list[list[int]]) -> Iterator[list[int]]:
    """Batches of indices that need no padding, so no text affects another's feature."""
    by_length = defaultdict(list)
    for index, window in enumerate(windows):
        by_length[len(window)].append(index)
    for indices in by_length.values():
        for start in range(0, len(indices), BATCH):
            yield indices[start : start + BATCH]
