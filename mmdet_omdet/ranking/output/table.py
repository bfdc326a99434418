"""The ranking as text for a terminal."""

from pathlib import Path

from mmdet_omdet.printable import printable
from mmdet_omdet.ranking.output.cells import counted, interval, number, spread, subsets
from mmdet_omdet.ranking.result import TITLES, Evaluation, Ranking
from mmdet_omdet.table import aligned


def format_ranking(ranking: Ranking) -> str:
    target = ranking.target
    amount = f'{counted(target.objects, "object")} in {counted(target.images, "image")}'
    heading = f'{target.name}, split {target.split}: {amount} of {target.resize}'
    order = f'Ordered by: {TITLES[ranking.ordered_by]}'
    parts = [[heading, order], _models(ranking)]
    if ranking.evaluation:
        parts.append(['Agreement with fine-tuned mAP', *_agreement(ranking.evaluation)])
    parts.append(_skipped(ranking))
    parts.append([ranking.verdict, *ranking.notes])
    closing = [f'Report: {Path(ranking.folder) / "report.html"}'] if ranking.folder else []
    if ranking.finetune:
        closing.append(f'Fine-tune {ranking.finetune.model}: {ranking.finetune.command}')
    parts.append(closing)
    return '\n\n'.join('\n'.join(map(printable, lines)) for lines in parts if lines)


def _models(ranking: Ranking) -> list[str]:
    first, *others = ranking.score_names
    header = ['#', 'Model', TITLES[first], '95% interval', 'Best', *(TITLES[n] for n in others)]
    rows = [[*header, 'GFLOPs', 'mAP']]
    for model in ranking.models:
        rows.append(
            [
                str(model.rank),
                model.name,
                number(model.scores[first], '.3f'),
                interval(model.intervals.get(first)),
                number(model.chance_best, '.0%'),
                *(number(model.scores.get(name)) for name in others),
                number(model.gflops, '.1f'),
                number(model.truth, '.3f'),
            ]
        )
    return aligned(rows if ranking.evaluation else [row[:-1] for row in rows], text_columns=[1])


def _agreement(evaluation: Evaluation) -> list[str]:
    over = 'on subsets'
    rows = [['Ranked by', 'Models', 'tau_w', over, 'tau', over, 'Rel@1', over, 'Subsets']]
    for name, result in evaluation.rankings.items():
        measures = (result.tau_w, result.tau, result.rel_at_1)
        cells = [cell for m in measures for cell in (number(m.value, '.2f'), spread(m))]
        rows.append([TITLES[name], str(result.models), *cells, subsets(result)])
    return aligned(rows)


def _skipped(ranking: Ranking) -> list[str]:
    return [f'Skipped {model.name}: {" ".join(model.reason.split())}' for model in ranking.skipped]
