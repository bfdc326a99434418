"""Run a trained model on images."""

import itertools
import zlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import TRANSFORMS
from mmdet.structures import DetDataSample
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope

from mmdet_omdet.apis.guards import lift_guards
from mmdet_omdet.apis.loading import load_for_inference
from mmdet_omdet.apis.picture_folder import PictureFolder
from mmdet_omdet.apis.pictures import draw_detections
from mmdet_omdet.apis.sizes import at_size
from mmdet_omdet.datasets.transforms import LOADING_STEPS, carry_task
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import as_bgr, list_images, load_image
from mmdet_omdet.formats.images.slivers import MAX_ASPECT_RATIO
from mmdet_omdet.models.caption_phrases import caption_phrases
from mmdet_omdet.models.task import Wording
from mmdet_omdet.ops.precision import fast_dtype
from mmdet_omdet.progress import note, progress
from mmdet_omdet.version import __version__

ImageInput = str | Path | np.ndarray
Labels = Sequence[str] | Sequence[Sequence[str]]
DECODERS = 4


@dataclass(frozen=True)
class Request:
    """An image, and what to find in it."""

    source: Path | np.ndarray
    labels: tuple[str, ...]
    caption: str | None


@dataclass
class Result:
    """An image's BGR pixels and its sample with ``pred_instances``, or why it has none."""

    source: Path | np.ndarray
    pixels: np.ndarray
    sample: DetDataSample
    error: UserError | None = None


class OmDetInferencer:
    """Detects in files, folders and BGR arrays; called like mmdet's ``DetInferencer``.

    It also runs detectors of mmdet and of the Hugging Face hub. Where one has fixed classes,
    labels choose among those.

    Args:
        checkpoint: A model.pth or its work dir, a hub name or folder, or a checkpoint of mmdet's.
        prompt: A prompt.pth that was tuned for this model.
        size: The longest side in pixels, if not that of the model's test pipeline.
        shortlist: False runs a task for every 80 labels, instead of one of the likeliest 80.
        config: The config of a checkpoint of mmdet's.
        any_word: Guess at words that the model cannot know, instead of giving no box for them.
        anywhere: Look for a label also in images like those of another of its data sets.

    Attributes:
        labels: The model's own labels.
        score_threshold: The default that suits the model.
        batch_size: The default for this device.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        device: str | None = None,
        prompt: str | Path | None = None,
        size: int | None = None,
        show_progress: bool = True,
        shortlist: bool = True,
        config: str | Path | None = None,
        any_word: bool = False,
        anywhere: bool = False,
    ) -> None:
        self.detector, stored = load_for_inference(checkpoint, prompt, config=config)
        self.score_threshold = self.detector.score_threshold
        self.device = torch.device(device or ('cuda' if torch.cuda.is_available() else 'cpu'))
        self.model: Any = self.detector.model.to(self.device)
        self.show_progress = show_progress
        self.batch_size = 4 if self.device.type == 'cpu' else 8
        if self.detector.reads_names and not shortlist:
            head: Any = self.model.roi_head
            head.shortlist = False
        lift_guards(self.detector, stored, any_word, anywhere)
        self.labels = self.detector.labels
        steps = [step for step in self.detector.pipeline if step['type'] not in LOADING_STEPS]
        steps = at_size(steps, size)
        with DefaultScope.overwrite_default_scope('mmdet'):
            self.pipeline = Compose([TRANSFORMS.build(step) for step in steps])
        carry_task(self.pipeline.transforms)
        self._settings = repr((__version__, stored.model, steps, shortlist, any_word, anywhere))

    def __call__(
        self,
        inputs: ImageInput | Sequence[ImageInput],
        labels: Labels | None = None,
        caption: str | Sequence[str] | None = None,
        *,
        batch_size: int | None = None,
        pred_score_thr: float | None = None,
        return_vis: bool = False,
        return_datasamples: bool = False,
        out_dir: str | Path = '',
    ) -> dict[str, list]:
        """Find ``labels``, or the phrases of ``caption``; each is one for all or one per image.

        Returns:
            'predictions': for each image its 'bboxes', 'scores', 'labels' (indices into its
            label list) and 'label_names', best first. 'visualization': RGB pictures, if
            ``return_vis``. As in mmdet, ``pred_score_thr`` affects only pictures, which also go
            to ``out_dir``/vis if that is given; 'picture_paths' then has each image's file.
        """
        requests = self.requests(inputs, labels, caption)
        folder = PictureFolder(out_dir, [r.source for r in requests]) if out_dir else None
        threshold = self.score_threshold if pred_score_thr is None else pred_score_thr
        output: dict[str, list] = dict(predictions=[], visualization=[])
        with folder or nullcontext():
            for index, result in enumerate(self.stream(requests, batch_size)):
                if result.error:
                    raise result.error
                found = result.sample.pred_instances.cpu()
                plain = {key: found.get(key).tolist() for key in ('labels', 'scores', 'bboxes')}
                plain['label_names'] = found.label_names
                output['predictions'].append(result.sample if return_datasamples else plain)
                draw = partial(draw_detections, result.pixels, found, threshold)
                if return_vis:
                    output['visualization'].append(draw()[..., ::-1])
                if folder:
                    (picture,) = folder.claim(index)
                    folder.save(picture, draw)
                    output.setdefault('picture_paths', []).append(str(picture.path))
        return output

    def label_features(self, labels: Sequence[str] | None = None) -> np.ndarray:
        """(n, width): the input ``label_features`` of an exported graph.

        A word that the model cannot know has zeros, which the graph never finds.
        """
        return self._features(self._checked(labels, None), None)

    def fingerprint(self, request: Request) -> str:
        """Differs whenever the detections for a request could, apart from its image."""
        tensors = list(self.model.state_dict().values())
        # An OmDet's text tower is not among its weights.
        if self.detector.reads_names and self.detector.takes_new_words:
            tensors.append(torch.from_numpy(self._features(request.labels, request.caption)))
        sums = [zlib.crc32(each.cpu().reshape(-1).view(torch.uint8).numpy()) for each in tensors]
        precision = fast_dtype(self.device)
        return repr((self._settings, precision, sums, request.labels, request.caption))

    def requests(
        self,
        inputs: ImageInput | Sequence[ImageInput],
        labels: Labels | None = None,
        caption: str | Sequence[str] | None = None,
    ) -> list[Request]:
        """Pair each image, also those in folders, with its labels and caption."""
        is_one = isinstance(inputs, str) or getattr(inputs, 'ndim', 4) < 4
        is_one = is_one or not isinstance(inputs, Iterable)
        given: list[Any] = [inputs] if is_one else list(inputs)  # type: ignore[arg-type]
        shared = labels is None or all(isinstance(name, str) for name in labels)
        lists: Any = [labels] * len(given) if shared else labels
        captions = [caption] * len(given) if isinstance(caption, str | None) else caption
        if not len(lists) == len(captions) == len(given):
            raise UserError(f'Give labels and a caption once, or for each of {len(given)} inputs.')
        requests = []
        for item, names, text in zip(given, lists, captions, strict=True):
            checked = self._checked(names, text)
            sources = list_images([item]) if isinstance(item, str | Path) else [_as_bgr(item)]
            requests += [Request(source, checked, text) for source in sources]
        return requests

    def stream(
        self, requests: Sequence[Request], batch_size: int | None = None
    ) -> Generator[Result, None, None]:
        """Results in order, with only a few images in memory at a time."""
        batch_size = batch_size or self.batch_size
        prepared = _ahead(self._prepare, requests, 2 * batch_size)
        with progress(
            None, 'Detecting', total=len(requests), disable=not self.show_progress
        ) as bar:
            while batch := list(itertools.islice(prepared, batch_size)):
                usable = [packed for _, packed in batch if packed]
                samples = iter(self._predict(usable) if usable else ())
                for result, packed in batch:
                    yield replace(result, sample=next(samples)) if packed else result
                bar.update(len(batch))

    def homebound(self, labels: Sequence[str]) -> list[str]:
        """Those of ``labels`` that are not looked for in images like another data set's."""
        if not self.detector.reads_names or self.model.roi_head.anywhere:
            return []
        encoder = self.detector.text_encoder
        rows = encoder.homes.bound_rows() if encoder.homes else ()
        phrases = self._wording(tuple(labels), None).phrases
        return [n for n, own in zip(labels, phrases, strict=True) if encoder.rows.get(own) in rows]

    def _wording(self, names: tuple[str, ...], caption: str | None) -> Wording:
        phrases = self.detector.text_encoder.phrases_for(names)
        return self.model.roi_head.answerable(Wording(names, phrases, caption))

    @torch.no_grad()
    def _features(self, names: tuple[str, ...], caption: str | None) -> np.ndarray:
        encoder, asked = self.detector.text_encoder, self._wording(names, caption)
        known = [index for index, name in enumerate(names) if name not in asked.unknown]
        features = np.zeros((len(names), encoder.tower_dim), np.float32)
        if known:
            features[known] = encoder.features([asked.phrases[index] for index in known]).cpu()
        return features

    def _predict(self, packed: list[dict]) -> list[DetDataSample]:
        batch = pseudo_collate(packed)
        try:
            return self.detector.predict(batch)
        except (RuntimeError, MemoryError):
            names = [sample.get('img_path') or 'an array' for sample in batch['data_samples']]
            note(f'The model failed on the batch of {", ".join(names)}.')
            raise

    def _checked(self, labels: Sequence[str] | None, caption: str | None) -> tuple[str, ...]:
        if caption is not None and not (self.detector.takes_new_words and caption.strip()):
            raise UserError('A caption needs some text, and a model that reads words.')
        if labels is None:
            labels = self.labels if caption is None else caption_phrases(caption)
        names = (labels,) if isinstance(labels, str) else tuple(labels)
        if not names or not all(isinstance(name, str) and name.strip() for name in names):
            raise UserError('Give at least one label, and no empty one; or give a caption.')
        if unknown := self.detector.lacks(names):
            raise UserError(f'This detector has fixed classes, {self.labels}, without {unknown}.')
        return names

    def _prepare(self, request: Request) -> tuple[Result, dict | None]:
        source = request.source
        name = source if isinstance(source, Path) else 'An array'
        try:
            pixels = load_image(source) if isinstance(source, Path) else source
            shape = pixels.shape[:2]
            if max(shape) > MAX_ASPECT_RATIO * min(shape):
                raise UserError(f'{name} is too narrow to be resized. Cut it into pieces.')
            results = dict(img=pixels, img_shape=shape, ori_shape=shape, text=request.labels)
            results.update(caption=request.caption, img_path='' if pixels is source else str(name))
            return Result(source, pixels, DetDataSample()), self.pipeline(results)
        except UserError as mistake:
            error = mistake
        except Exception as fault:  # One image must not keep all after it from their turn.
            error = UserError(f'{name} could not be prepared: {fault!r}. Convert or remove it.')
            error.__cause__ = fault
        return Result(source, np.empty(0), DetDataSample(), error), None


def _as_bgr(pixels: Any) -> np.ndarray:
    is_image = isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.size
    if not is_image or pixels.shape[2:] not in ((), (3,), (4,)) or pixels.ndim < 2:
        raise UserError('An image is a path, or a uint8 array of grey, BGR or BGRA pixels.')
    return as_bgr(pixels)


def _ahead(function: Any, items: Iterable[Any], count: int) -> Iterator[Any]:
    """``map`` in threads, at most ``count`` items ahead of the consumer."""
    with ThreadPoolExecutor(DECODERS) as pool:
        pending: deque = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
