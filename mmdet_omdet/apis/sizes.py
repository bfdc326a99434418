"""The size to which a pipeline brings its images."""

import copy
from collections.abc import Sequence

from mmdet_omdet.progress import note

Scale = tuple[int, int]


def set_size(pipeline: list[dict], size: int) -> None:
    """Scale the pipeline's resizing so that the longest side is ``size`` pixels."""
    if not _resizing(pipeline):
        pipeline.insert(-1, dict(type='Resize', scale=(size, size), keep_ratio=True))
    _set_scale(pipeline, (size, size))


def at_size(pipeline: Sequence[dict], size: int | None) -> list[dict]:
    """A trained model's pipeline for another longest side, with a note on what that means."""
    steps = copy.deepcopy(list(pipeline))
    if size is None:
        return steps
    set_size(steps, size)
    own = _scale(pipeline)
    if own is None or max(own) != size:
        trained = f'at {max(own)} pixels' if own else 'without a fixed size'
        note(
            f'This model was trained {trained}. At {size} it sees objects at other sizes than it '
            'has learned, and may miss most of them, unless these images show that much more or '
            'less of a scene. To work at another size, train at that size.'
        )
    return steps


def same_size(first: Sequence[dict], second: Sequence[dict]) -> bool:
    """Whether two pipelines resize alike."""
    return _resizing(first) == _resizing(second)


def copy_size(pipeline: list[dict], test_pipeline: Sequence[dict]) -> None:
    """Make a pipeline, for training or testing, resize as ``test_pipeline`` does."""
    own, theirs, scale = _resizing(pipeline), _resizing(test_pipeline), _scale(test_pipeline)
    is_plain = [(step['type'], step.get('keep_ratio')) for step in theirs] == [('Resize', True)]
    if own and scale and is_plain and all(step.get('keep_ratio') for step in own):
        _set_scale(pipeline, scale)
    else:
        place = pipeline.index(own[0]) if own else len(pipeline) - 1
        later = [step for step in pipeline[place:] if step not in own]
        pipeline[place:] = copy.deepcopy(theirs) + later


def _resizing(pipeline: Sequence[dict]) -> list[dict]:
    return [step for step in pipeline if 'Resize' in str(step['type'])]


def _scale(pipeline: Sequence[dict]) -> Scale | None:
    scales = [step['scale'] for step in _resizing(pipeline) if step.get('scale')]
    return _pair(scales[-1]) if scales else None


def _pair(scale: int | Sequence[int]) -> Scale:
    return (scale, scale) if isinstance(scale, int) else (scale[0], scale[1])


def _set_scale(pipeline: list[dict], scale: Scale) -> None:
    for step in _resizing(pipeline):
        key = 'scales' if 'scales' in step else 'scale'
        old = step.get(key)
        if isinstance(old, Sequence) and isinstance(old[0], Sequence):
            # Scales to draw from keep their spread, and the largest becomes the new one.
            longest, shortest = max(map(max, old)), max(map(min, old))
            step[key] = [
                (round(scale[0] * min(s) / shortest),) * 2
                if scale[0] == scale[1]
                else (round(max(scale) * max(s) / longest), round(min(scale) * min(s) / shortest))
                for s in old
            ]
        elif old and not step.get('keep_ratio'):
            step[key] = _stretched(old, max(scale))
        else:
            step.pop('scale_factor', None)
            step.update({key: scale, 'keep_ratio': True})
    for step in pipeline:
        if step['type'] == 'Pad' and step.get('size'):
            step['size'] = (max(scale),) * 2


def _stretched(scale: int | Sequence[int], longest: int) -> Scale:
    width, height = _pair(scale)
    factor = longest / max(width, height)
    return round(width * factor), round(height * factor)
