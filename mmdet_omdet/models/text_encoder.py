"""The task encoder and the label encoder: one frozen tower, and a layer for each."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mmdet_omdet.formats.class_names import match_names
from mmdet_omdet.models.attention import lone_attention, self_attention
from mmdet_omdet.models.homes import Homes
from mmdet_omdet.models.no_tower import NoTower
from mmdet_omdet.models.task import EncodedTasks, Task
from mmdet_omdet.models.text_tower import TextTower, with_signature
from mmdet_omdet.ops.host_values import sent

# Training draws tasks of every length, and a CPU builds and keeps bfloat16 kernels for each.
LENGTH_STEP = 16
SAME_FEATURE = 0.9999  # as a cosine
# From so many names on, COCO's number, a model may have learned how words relate to images.
MANY_NAMES = 80


class _Branch(nn.Module):
    """Tower features to the head's width, through one Transformer layer without positions."""

    def __init__(self, tower_dim: int, dim: int, num_heads: int) -> None:
        super().__init__()
        self.projection = nn.Linear(tower_dim, dim)
        # Large weights on unit vectors. At the usual scale, Adam's first steps along what all
        # names share would merge similar ones, such as "red thing" and "blue thing", for good.
        nn.init.normal_(self.projection.weight)
        self.layer = nn.TransformerEncoderLayer(dim, num_heads, 4 * dim, 0.0, batch_first=True)

    def forward(self, features: Tensor, padding: Tensor | None = None) -> Tensor:
        """(B, n, tower_dim) to (B, n, d). Without a ``padding``, no token sees another."""
        layer, tokens = self.layer, self.projection(F.normalize(features, dim=-1))
        if padding is None:
            attended = lone_attention(layer.self_attn, tokens)
        else:
            attended = self_attention(layer.self_attn, tokens, padding)
        tokens = layer.norm1(tokens + attended)
        return layer.norm2(tokens + layer.linear2(layer.linear1(tokens).relu()))


@MODELS.register_module()
class TextEncoder(nn.Module):
    """Encode tasks and labels.

    The state dict holds the model's own labels and the tower features of every phrase it was
    trained on, but not the tower. Known labels therefore need neither tower nor network.

    Args:
        tower: A Hugging Face text or image-text model, or a local folder. With ``None`` and a
            ``tower_dim``, names have no meaning, and the model has fixed classes.
        dim: Width of the head.
        tower_dim: Width of the tower; read from its config if omitted.
        with_task: False leaves out the task layer, for shallow fusion.

    Attributes:
        labels: The model's own label names, each with the phrase that stands for it.
        read_captions: Whether it was trained on any. A file of 0.3.0 does not say: None.
        homes: What the images of its data sets look like, if these can be told apart.
        starts_with_words: Whether the untrained model already understands the tower.
    """

    table: Tensor
    starts_with_words = False
    tower_class = TextTower

    def __init__(
        self,
        tower: str | None = 'openai/clip-vit-base-patch16',
        dim: int = 256,
        num_heads: int = 8,
        tower_dim: int | None = None,
        with_task: bool = True,
    ) -> None:
        super().__init__()
        self.tower = self.tower_class(tower) if tower else NoTower(tower_dim)
        self.tower_dim = tower_dim or self.tower.width
        self.task_branch = _Branch(self.tower_dim, dim, num_heads) if with_task else None
        self.label_branch = _Branch(self.tower_dim, dim, num_heads)
        self.labels: dict[str, str] = {}
        self.rows: dict[str, int] = {}
        self.register_buffer('table', torch.zeros(0, self.tower_dim), persistent=False)
        self.prompt: nn.Parameter | None = None
        self.prompted: list[str] = []
        self.read_captions: bool | None = False
        self.homes: Homes | None = None

    @property
    def may_know_new_words(self) -> bool:
        """Whether anything could have taught it a word that it was not trained on."""
        has_few_names = 0 < len(self.rows) < MANY_NAMES
        return self.starts_with_words or bool(self.read_captions) or not has_few_names

    def forward(self, tasks: Sequence[Task]) -> EncodedTasks:
        """Encode the words of each task of a training step."""
        return self.embed(*self.words(tasks, LENGTH_STEP))

    def words(
        self, tasks: Sequence[Task], step: int = 1
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The arguments of ``embed``: what the tower says of each task, padded as by ``_pad``."""
        device = self.table.device
        phrases = [phrase for task in tasks for phrase in task.phrases]
        labels = self.features(phrases).split([len(task.phrases) for task in tasks])
        tokens = [
            own if task.caption is None else self.tower.tokens(task.caption, device)
            for task, own in zip(tasks, labels, strict=True)
        ]
        images = sent([task.image for task in tasks], device)
        return images, *_pad(tokens, step), *_pad(labels, step)

    def embed(
        self,
        images: Tensor,
        tokens: Tensor,
        token_padding: Tensor,
        labels: Tensor,
        label_padding: Tensor,
    ) -> EncodedTasks:
        """Pass padded tower features through the two layers."""
        labels = self.label_branch(labels)
        if self.task_branch is None:
            tokens, token_padding = labels[:, :0], token_padding[:, :0]
        else:
            # Attention needs a token, also where every label is out of place.
            token_padding = token_padding & ~token_padding.all(1, keepdim=True)
            tokens = self.task_branch(tokens, token_padding)
        return EncodedTasks(images, tokens, token_padding, labels, label_padding)

    def out_of_place(self, features: Tensor, looks: Tensor) -> Tensor:
        """(R, k): which (R, k, tower_dim) features are of labels not at home in (R, D) looks."""
        assert self.homes is not None
        with torch.autocast(features.device.type, enabled=False):
            away = self.homes(looks)
            stored = F.normalize(self._prompted_table()[: away.shape[1]])
            is_same = F.normalize(features.float(), dim=-1) @ stored.T > SAME_FEATURE
        # Two data sets may spell one word differently, and it is at home in both.
        return is_same.any(2) & ~(is_same & ~away[:, None]).any(2)

    def phrases_for(self, names: Sequence[str]) -> tuple[str, ...]:
        """What the tower is told: for one of the model's own labels its phrase, else the name."""
        own = match_names(names, self.labels)
        return tuple(self.labels[own[name]] if name in own else name for name in names)

    def features(self, phrases: Sequence[str]) -> Tensor:
        """(n, tower_dim) tower features: stored ones where known, else from the tower."""
        table, rows = self._prompted_table(), self.rows
        if new := [phrase for phrase in dict.fromkeys(phrases) if phrase not in rows]:
            rows = rows | {phrase: len(table) + index for index, phrase in enumerate(new)}
            table = torch.cat([table, self.tower.phrases(new, table.device)])
        return table.index_select(0, sent([rows[phrase] for phrase in phrases], table.device))

    def adopt(self, vocabularies: Iterable[Mapping[str, str]]) -> None:
        """Make these the model's own labels, and store their features.

        Args:
            vocabularies: For each data set, its class names with their phrases; none for captions.
        """
        meanings: dict[str, dict[str, None]] = {}
        for given in vocabularies:
            self.read_captions = self.read_captions or not given
            vocabulary = self.resolved(given)
            self._store_distinct(sorted(set(vocabulary.values())))
            for name, phrase in vocabulary.items():
                meanings.setdefault(name, {})[phrase] = None
        # A name that means different things in two data sets is replaced by its phrases.
        self.labels = {
            name if len(phrases) == 1 else phrase: phrase
            for name, phrases in meanings.items()
            for phrase in phrases
        }

    def resolved(self, vocabulary: Mapping[str, str]) -> dict[str, str]:
        """A name that stands for itself gets the phrase that the model knows it by."""
        pairs = zip(vocabulary.items(), self.phrases_for(list(vocabulary)), strict=True)
        return {name: own if phrase == name else phrase for (name, phrase), own in pairs}

    def store(self, phrases: Sequence[str], features: Tensor) -> None:
        """Keep ``features`` for ``phrases``, replacing any stored earlier."""
        for phrase in phrases:
            self.rows.setdefault(phrase, len(self.rows))
        table = F.pad(self.table, (0, 0, 0, len(self.rows) - len(self.table)))
        table[[self.rows[phrase] for phrase in phrases]] = features.detach().to(table)
        self.table = table

    def add_prompt(self, phrases: Iterable[str]) -> None:
        """Give each of these stored phrases a learnable offset to its feature."""
        self.prompted = sorted(set(phrases))
        self.prompt = nn.Parameter(self.table.new_zeros(len(self.prompted), self.tower_dim))

    def restore_homes(self, stored: str | None) -> None:
        """Take what ``Homes.stored`` gave."""
        self.homes = Homes.from_stored(stored).to(self.table.device) if stored else None

    def _prompted_table(self) -> Tensor:
        if self.prompt is None:
            return self.table
        rows = sent([self.rows[phrase] for phrase in self.prompted], self.table.device)
        return self.table.index_add(0, rows, self.prompt)

    def _store_distinct(self, phrases: list[str]) -> None:
        """Store one data set's phrases, separating those read as the same, like "A" and "a"."""
        if new := [phrase for phrase in phrases if phrase not in self.rows]:
            self.store(new, self.tower.phrases(new, self.table.device))
        features = self.table[[self.rows[phrase] for phrase in phrases]]
        directions = F.normalize(features, dim=1)
        twins = ((directions @ directions.T).tril(-1) > SAME_FEATURE).any(1)
        for index in twins.nonzero()[:, 0].tolist():
            self.store([phrases[index]], with_signature(features[index], phrases[index])[None])

    def _stored_words(self) -> dict[str, Any]:
        words = dict(labels=self.labels, phrases=list(self.rows), captions=self.read_captions)
        return words | dict(homes=self.homes and self.homes.stored())

    def _restore_words(self, words: dict[str, Any]) -> None:
        self.labels = words['labels']
        self.rows = {phrase: row for row, phrase in enumerate(words['phrases'])}
        self.read_captions = words.get('captions', None if self.labels else True)
        self.restore_homes(words.get('homes'))

    def _save_to_state_dict(self, destination: dict, prefix: str, keep_vars: bool) -> None:
        # As tensors, because mmengine broadcasts every entry of a state dict.
        words = json.dumps(self._stored_words()).encode()
        destination[prefix + 'words'] = torch.frombuffer(bytearray(words), dtype=torch.uint8)
        # A prompt is folded into the features, so a tuned model loads like any other.
        destination[prefix + 'table'] = self._prompted_table().detach()

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        if prefix + 'words' in state_dict:
            words = json.loads(state_dict.pop(prefix + 'words').cpu().numpy().tobytes())
            self._restore_words(words)
            self.table = state_dict.pop(prefix + 'table').to(self.table)
        super()._load_from_state_dict(state_dict, prefix, *args)


def _pad(rows: Sequence[Tensor], step: int) -> tuple[Tensor, Tensor]:
    """Stack sequences, to a multiple of ``step`` if over half of it, and mark the padding."""
    padded = pad_sequence(list(rows), batch_first=True)
    if 2 * padded.shape[1] > step > 1:
        padded = F.pad(padded, (0, 0, 0, -padded.shape[1] % step))
    lengths = torch.tensor([len(row) for row in rows])
    padding = torch.arange(padded.shape[1]) >= lengths[:, None]
    return padded, sent(padding, padded.device)
