"""The figures of a validation or test, and the file that holds them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.dist import master_only

from mmdet_omdet.datasets.history import History
from mmdet_omdet.datasets.stock import parts_of, prints_in
from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import note
from mmdet_omdet.storage.atomic import write_text
from mmdet_omdet.storage.writable import require_writable

FIGURES = {'AP', 'AP50', 'mAP', 'R@1'}
LARGEST_REPORT = 32 << 20


def report_of(metrics: Mapping[str, Any]) -> dict[str, dict]:
    """An evaluator's 'DATA SET/FIGURE' keys, nested by data set."""
    if 'report' in metrics:
        return metrics['report']
    report: dict[str, dict] = {}
    for key, value in metrics.items():
        name, _, figure = key.rpartition('/')
        figure = {'bbox_mAP': 'AP', 'bbox_mAP_50': 'AP50'}.get(figure, figure)
        report.setdefault(name, {})[figure] = float(value)
    return report


def mark_trained_on(report: dict[str, dict], dataset: Any, history: History) -> None:
    """Add 'trained_on' to each row whose images in ``dataset`` include training images."""
    parts = list(parts_of(dataset))
    for name, row in report.items():
        own = [part for part in parts if getattr(part, 'name', None) == name]
        if count := sum(history.count_trained(prints_in(part)) for part in own or parts):
            row['trained_on'] = count
            if own or name != 'mean':
                note(
                    f'{name}: The model was trained on {count:,} of these '
                    f'{sum(map(len, own or parts)):,} images, so expect lower figures on new ones.'
                )


def require_report_file(path: Path) -> None:
    """Refuse an ``--out`` that cannot be written, or whose content would be lost."""
    if path.is_dir():
        raise UserError(f'--out takes the name of a JSON file, and {path} is a folder.')
    if path.exists() and not (path.is_file() and _may_be_replaced(path)):
        raise UserError(f'{path} exists, and is not an earlier report. Give another --out.')
    require_writable(path.parent)


@master_only
def write_report(report: Mapping[str, dict], path: Path) -> None:
    """Write the figures as JSON."""
    write_text(path, json.dumps(report, indent=2, ensure_ascii=False) + '\n')


def _may_be_replaced(path: Path) -> bool:
    if not 0 < path.stat().st_size < LARGEST_REPORT:
        return path.stat().st_size == 0
    try:
        rows = json.loads(path.read_bytes()).values()
        figures = [row[key] for row in rows for key in FIGURES & row.keys()]
    except (ValueError, AttributeError):
        return False
    return bool(figures) and all(isinstance(figure, float | None) for figure in figures)
