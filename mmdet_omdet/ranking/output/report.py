"""One HTML page with no script and no outside file."""

from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mmdet_omdet.ranking.output import cells, charts
from mmdet_omdet.ranking.output.charts import Mark, Scatter, scatter
from mmdet_omdet.ranking.result import TITLES, RankedModel, Ranking

MOST_CLASSES = 30


def render_report(ranking: Ranking) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    classes = sorted(ranking.target.classes.items(), key=lambda item: -item[1])
    first = ranking.ordered_by
    shown = [v for m in ranking.models for v in (m.scores[first], *m.intervals.get(first, ()))]
    return environment.get_template('report.html.jinja').render(
        ranking=ranking,
        titles=TITLES,
        cells=cells,
        area=charts,
        track=charts.track(shown),
        cost_charts=[
            _chart(ranking, ranking.ordered_by, 'GFLOPs of backbone and neck', lambda m: m.gflops),
            _chart(ranking, ranking.ordered_by, 'Million parameters', lambda m: m.parameters / 1e6),
        ],
        truth_charts={
            name: _chart(ranking, name, 'Fine-tuned mAP', lambda m: m.truth)
            for name in ranking.score_names
            if ranking.evaluation and name in ranking.evaluation.rankings
        },
        mu_chart=_mu_chart(ranking),
        classes=classes[:MOST_CLASSES],
        more_classes=len(classes[MOST_CLASSES:]),
    )


def _chart(
    ranking: Ranking, score: str, x_label: str, x_of: Callable[[RankedModel], float | None]
) -> Scatter:
    # The best are drawn last, and so on top.
    marks = [
        Mark(x, model.scores[score], str(model.rank), model.name, model.name in ranking.leaders)
        for model in reversed(ranking.models)
        if (x := x_of(model)) is not None and score in model.scores
    ]
    return scatter(marks, x_label, TITLES[score])


def _mu_chart(ranking: Ranking) -> Scatter | None:
    marks = [
        Mark(float(mu), result.tau_w.value, title=f'μ = {mu}', leads=float(mu) == ranking.mu)
        for mu, result in (ranking.evaluation.mu if ranking.evaluation else {}).items()
        if result.tau_w.value is not None
    ]
    return scatter(marks, 'μ, the weight of IoU-LogME', 'Weighted τ') if marks else None
