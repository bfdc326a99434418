"""How numbers read in the terminal and in the report."""

from mmdet_omdet.ranking.agreement import Agreement, Measure


def number(value: float | None, pattern: str = '.4f') -> str:
    return '-' if value is None else format(value, pattern)


def counted(count: int, noun: str) -> str:
    return f'{count:,} {noun}' + ('' if count == 1 else 's')


def interval(bounds: tuple[float, float] | None) -> str:
    return '-' if bounds is None else f'{bounds[0]:.3f} to {bounds[1]:.3f}'


def spread(measure: Measure) -> str:
    return '-' if measure.mean is None else f'{measure.mean:.2f} ± {measure.deviation:.2f}'


def subsets(result: Agreement) -> str:
    return f'{result.subsets:,} × {result.subset_size} models' if result.subsets else '-'
