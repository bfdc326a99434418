"""Tell the user early how long the features will take, and how to shorten that."""

from collections.abc import Sequence
from statistics import median_low

from mmdet_omdet.progress import note

WATCHED_SECONDS = 2.0
WORTH_SAYING_SECONDS = 20.0
FAR_OFF = 1.5
SHORT_RUN_IMAGES = (500, 200, 100, 50)


class Estimate:
    """Extrapolates from the first batches.

    Args:
        missing: How many images this process has yet to run, by model.
        file_sizes: Those of the weights, by which the cost of a model not yet loaded is guessed.
        images: How many the whole sample has.
    """

    def __init__(
        self, missing: dict[str, int], file_sizes: dict[str, int], images: int, speaks: bool = True
    ) -> None:
        self._missing, self._file_sizes = dict(missing), file_sizes
        self._images, self._speaks = images, speaks
        self._gflops: dict[str, float] = {}
        self._load_seconds: list[float] = []
        self._is_warm = False
        self._work = self._seconds = 0.0
        self._promised_seconds = 0.0

    def loaded(self, model: str, gflops: float, seconds: float) -> None:
        self._gflops[model] = max(gflops, 1e-3)
        self._load_seconds.append(seconds)

    def drop(self, model: str) -> int:
        """Forget a model that failed, and return how many images that saves."""
        return self._missing.pop(model, 0)

    def ran(self, models: Sequence[str], images: int, seconds: float, area: float = 1) -> None:
        """Count a batch. Speak once enough have been seen, and again if the promise was far off.

        ``area`` is that of the batch's images over that of the sample's mean image.
        """
        for model in models:
            self._missing[model] -= images
        # The first batch also pays for the set-up of every kernel.
        if self._is_warm:
            self._work += area * images * sum(self._gflops[model] for model in models)
            self._seconds += seconds
        self._is_warm = True
        if self._speaks and self._work and self._seconds >= WATCHED_SECONDS:
            self._speak(self._seconds / self._work)

    def _speak(self, seconds_per_gflop: float) -> None:
        per_byte = sum(self._gflops.values()) / sum(map(self._file_sizes.__getitem__, self._gflops))
        running = seconds_per_gflop * sum(
            images * self._gflops.get(model, per_byte * self._file_sizes[model])
            for model, images in self._missing.items()
        )
        # The first load also pays for imports.
        loading = median_low(self._load_seconds) * len(self._missing.keys() - self._gflops.keys())
        total = self._seconds + running + loading
        if running + loading < WORTH_SAYING_SECONDS or total < FAR_OFF * self._promised_seconds:
            return
        self._promised_seconds = total
        message = f'The features will take about {_duration(running + loading)} more.'
        fewer = next((count for count in SHORT_RUN_IMAGES if count <= self._images / 2), None)
        if fewer:
            shorter = _duration(running * fewer / self._images + loading)
            option = f'`omdet rank --max-images {fewer}`'
            message += f' With {option} instead of {self._images:,}: about {shorter}.'
        note(f'{message} An interrupted run resumes.')


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f'{seconds:.0f} s'
    return f'{seconds / 60:.0f} min' if seconds < 5400 else f'{seconds / 3600:.1f} h'
