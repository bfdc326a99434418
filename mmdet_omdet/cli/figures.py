"""Print the figures of each data set as a table."""

from collections.abc import Mapping

from mmdet_omdet.table import aligned

COLUMNS = (
    *('split', 'images', 'trained_on'),
    *('AP', 'AP50', 'AP75', 'APr', 'APc', 'APf', 'R@1', 'R@5', 'R@10'),
    *('AP_merged', 'other_labels'),
)
_TITLES = {'trained_on': 'trained on', 'AP_merged': 'AP merged', 'other_labels': 'other labels'}


def print_figures(report: Mapping[str, dict]) -> None:
    """One row for each data set, on the main process only."""
    from mmengine.dist import is_main_process

    if not report or not is_main_process():
        return
    rows = {
        name: figures | {f'{k} before': v for k, v in figures.get('before', {}).items()}
        for name, figures in report.items()
    }
    groups = sorted({key for row in report.values() for key in row if key.startswith('AP50_')})
    wanted = (*COLUMNS, *groups, 'AP before', 'R@1 before')
    columns = [key for key in wanted if any(key in row for row in rows.values())]
    table = [['data set', *(_TITLES.get(key, key) for key in columns)]]
    for name, row in rows.items():
        cells = (row.get(key, '') for key in columns)
        table.append([name, *(f'{c:.3f}' if isinstance(c, float) else str(c) for c in cells)])
    print('\n'.join(aligned(table, text_columns=(0, 1) if 'split' in columns else (0,))))
