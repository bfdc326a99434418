"""Detect in many images, and write pictures and detections.json."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mmengine.structures import InstanceData

from mmdet_omdet.apis.inferencer import OmDetInferencer
from mmdet_omdet.apis.pictures import PictureFolder, draw_blocks, draw_detections
from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.atomic import write_text


def detect(
    inferencer: OmDetInferencer,
    images: Sequence[str | Path],
    out: Path,
    *,
    labels: Sequence[str] | None = None,
    caption: str | None = None,
    score_thr: float = 0.3,
    batch_size: int | None = None,
    pictures: bool = True,
    blocks: bool = False,
) -> list[dict]:
    """The rows of detections.json. Unreadable images are an error once the others are written."""
    requests = inferencer.requests(images, labels, caption)
    own = out.resolve() / 'vis'
    if (out / 'detections.json').exists() and not any(
        Path(i).resolve().is_relative_to(own) for i in images
    ):
        # `omdet detect MODEL .` finds the pictures that it drew last time.
        requests = [r for r in requests if Path(str(r.source)).resolve().parent != own]
    rows, errors = [], []
    with PictureFolder(out, [request.source for request in requests]) as folder:
        for result in inferencer.stream(requests, batch_size):
            if result.error:
                errors.append(str(result.error))
                continue
            found = result.sample.pred_instances.cpu()
            found = found[found.scores >= score_thr]
            rows += _rows(str(result.source), found)
            if pictures:
                folder.save(result.source, partial(draw_detections, result.pixels, found))
            if blocks:
                folder.save(result.source, partial(draw_blocks, result.pixels, found), '_blocks')
    lines = ',\n'.join(map(json.dumps, rows))
    write_text(out / 'detections.json', f'[\n{lines}\n]\n')
    if errors:
        others = f'The results for the other {len(requests) - len(errors)} images are in {out}.'
        raise UserError('\n'.join([*errors, others]))
    return rows


def _rows(image: str, found: InstanceData) -> list[dict]:
    columns = zip(found.label_names, found.scores.tolist(), found.bboxes.tolist(), strict=True)
    return [dict(image=image, label=name, score=score, box=box) for name, score, box in columns]
