"""Tell the user early how long the features will take, and how to shorten that."""

from collections.abc import Sequence
from statistics import fmean

from mmdet_omdet.progress import note

WATCHED_SECONDS = 2.0
WORTH_SAYING_SECONDS = 20.0
SHORT_RUN_IMAGES = (500, 200, 100, 50)


class Estimate:
    """Extrapolates from the first batches. Models not loaded yet count as the mean of the others.

    Args:
        missing: How many images this process has yet to run, by model.
        images: How many the whole sample has.
    """

    def __init__(self, missing: dict[str, int], images: int, speaks: bool = True) -> None:
        self._missing, self._images, self._speaks = dict(missing), images, speaks
        self._gflops: dict[str, float] = {}
        self._load_seconds: list[float] = []
        self._batches: list[tuple[float, float]] = []

    def loaded(self, model: str, gflops: float, seconds: float) -> None:
        self._gflops[model] = max(gflops, 1e-3)
        self._load_seconds.append(seconds)

    def drop(self, model: str) -> int:
        """Forget a model that failed, and return how many images that saves."""
        return self._missing.pop(model, 0)

    def ran(self, models: Sequence[str], images: int, seconds: float) -> None:
        """Count a batch, and speak once enough have been seen."""
        for model in models:
            self._missing[model] -= images
        if not (self._speaks and models):
            return
        self._batches.append((images * sum(self._gflops[model] for model in models), seconds))
        # The first batch also pays for the set-up of every kernel.
        work, watched = (sum(column) for column in zip(*self._batches[1:], (0, 0), strict=True))
        if watched >= WATCHED_SECONDS:
            self._speaks = False
            self._speak(watched / work)

    def _speak(self, seconds_per_gflop: float) -> None:
        typical = fmean(self._gflops.values())
        running = seconds_per_gflop * sum(
            images * self._gflops.get(model, typical) for model, images in self._missing.items()
        )
        # The first load also pays for imports.
        loading = min(self._load_seconds) * len(self._missing.keys() - self._gflops.keys())
        if running + loading < WORTH_SAYING_SECONDS:
            return
        message = f'The features will take about {_duration(running + loading)} more.'
        fewer = next((count for count in SHORT_RUN_IMAGES if count <= self._images / 2), None)
        if fewer:
            shorter = _duration(running * fewer / self._images + loading)
            message += f' With --max-images {fewer} instead of {self._images:,}: about {shorter}.'
        note(f'{message} An interrupted run resumes.')


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f'{seconds:.0f} s'
    return f'{seconds / 60:.0f} min' if seconds < 5400 else f'{seconds / 3600:.1f} h'
