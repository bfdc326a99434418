"""Detect in many images, and write pictures and detections.json."""

import io
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stderr, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import cast

import numpy as np
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from mmdet_omdet.apis.detection_folder import (
    DETECTIONS,
    DetectionFolder,
    held,
    is_picture_folder,
)
from mmdet_omdet.apis.inferencer import OmDetInferencer, Request, Result
from mmdet_omdet.apis.picture_folder import PictureFolder
from mmdet_omdet.apis.pictures import draw_blocks, draw_detections
from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import note
from mmdet_omdet.storage.digest import text_digest

BLANK = np.zeros((256, 256, 3), np.uint8)


def detect(
    inferencer: OmDetInferencer,
    images: Sequence[str | Path],
    out: Path,
    *,
    labels: Sequence[str] | None = None,
    caption: str | None = None,
    score_thr: float | None = None,
    batch_size: int | None = None,
    pictures: bool = True,
    blocks: bool = False,
) -> int:
    """The number of rows in detections.json. A repeat takes up the images that are not finished.

    Images that are unreadable or make the model fail are an error once the others are written.
    """
    if blocks and not inferencer.detector.reads_names:
        raise UserError('Only an OmDet has blocks to draw, and this detector is none.')
    out, batch_size = out.expanduser(), batch_size or inferencer.batch_size
    score_thr = inferencer.score_threshold if score_thr is None else score_thr
    requests = _without_own_pictures(inferencer.requests(images, labels, caption), images, out)
    paths = [cast(Path, request.source) for request in requests]
    painters: dict[str, Callable[[np.ndarray, InstanceData], np.ndarray]] = {}
    painters |= {'': draw_detections} if pictures else {}
    painters |= {'_blocks': draw_blocks} if blocks else {}
    settings = text_digest(repr((inferencer.fingerprint(requests[0]), float(score_thr), *painters)))
    vis, errors = PictureFolder(out, paths, list(painters)), []
    with held(out):
        folder = DetectionFolder(out, settings, paths)
        todo = _begin(folder, len(paths), batch_size)
        stream = _results(inferencer, [requests[index] for index in todo], batch_size)
        with _keeping_what_is_done(folder, len(paths)):
            with vis, closing(stream):
                for index, result in zip(todo, stream, strict=True):
                    if result.error:
                        errors.append(str(result.error))
                        continue
                    found = result.sample.pred_instances.cpu()
                    found = found[found.scores >= score_thr]
                    files = vis.claim(index)
                    folder.add(
                        index, _rows(paths[index], found), [file.path.name for file in files]
                    )
                    for file, draw in zip(files, painters.values(), strict=True):
                        vis.save(file, partial(draw, result.pixels, found))
            count = folder.write()
    if errors:
        others = f'The results for the other {len(requests) - len(errors)} images are in {out}.'
        raise UserError('\n'.join([*errors, others]))
    return count


def _results(
    inferencer: OmDetInferencer, requests: list[Request], batch_size: int
) -> Generator[Result, None, None]:
    """A batch on which the model fails is run image by image, so that it holds up no other."""
    done = 0
    while done < len(requests):
        try:
            with closing(inferencer.stream(requests[done:], batch_size)) as stream:
                for result in stream:
                    done += 1
                    yield result
        except Exception as fault:
            traceback.clear_frames(fault.__traceback__)  # They hold the batch's memory.
            batch = requests[done : done + batch_size]
            if not batch or _alone(inferencer, replace(batch[0], source=BLANK)).error:
                raise  # The fault is no image's.
            yield from (_alone(inferencer, request) for request in batch)
            done += len(batch)


def _alone(inferencer: OmDetInferencer, request: Request) -> Result:
    try:
        with redirect_stderr(io.StringIO()):  # Its batch has had its say.
            (result,) = inferencer.stream([request], 1)
    except Exception as fault:
        error = UserError(f'The model fails on {request.source}: {fault!r}. Shrink or remove it.')
        return Result(request.source, np.empty(0), DetDataSample(), error)
    return result


def _without_own_pictures(
    requests: list[Request], given: Sequence[str | Path], out: Path
) -> list[Request]:
    """`omdet detect MODEL .` finds the pictures that it drew last time."""
    named = {path if path.is_dir() else path.parent for path in map(Path, given)}
    is_own = cache(lambda folder: folder not in named and is_picture_folder(folder, out))
    if kept := [r for r in requests if not is_own(cast(Path, r.source).parent)]:
        return kept
    raise UserError(f'There are no images but the pictures in {out}. Give images or their folder.')


def _begin(folder: DetectionFolder, count: int, batch_size: int) -> list[int]:
    """The images to run. Batches stay whole, since an image's neighbours affect its rounding."""
    kept: list[int] = []
    todo: list[int] = []
    for start in range(0, count, batch_size):
        batch = range(start, min(start + batch_size, count))
        (kept if all(map(folder.is_finished, batch)) else todo).extend(batch)
    folder.begin(kept)
    if kept:
        note(f'{len(kept):,} of the {count:,} images were done before, with the same settings.')
    return todo


@contextmanager
def _keeping_what_is_done(folder: DetectionFolder, total: int) -> Iterator[None]:
    try:
        yield
    except BaseException:
        where = folder.out
        with suppress(OSError):  # On a full disk, the journal alone has them.
            folder.write()
            where = folder.out / DETECTIONS
        note(
            f'The results are partial: {where} has the detections of {len(folder.detected()):,} of '
            f'the {total:,} images. Repeat the same command to go on.'
        )
        raise


def _rows(image: Path, found: InstanceData) -> list[dict]:
    columns = zip(found.label_names, found.scores.tolist(), found.bboxes.tolist(), strict=True)
    return [dict(image=str(image), label=n, score=score, box=box) for n, score, box in columns]
