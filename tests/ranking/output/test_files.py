import csv
import json

import pytest
from lxml import html
from support.rankings import make_ranking

from mmdet_omdet.ranking.evaluation import evaluate
from mmdet_omdet.ranking.output.files import write_ranking
from mmdet_omdet.ranking.output.table import format_ranking
from mmdet_omdet.ranking.result import FineTuning, Skipped

MARKUP = '"><script>alert(1)</script><img src=x>{{ 1 + 1 }}'


def with_truth(ranking, values):
    for model, value in zip(ranking.models, values, strict=True):
        model.truth = value
    ranking.evaluation = evaluate(ranking)
    return ranking


def report_of(ranking, folder):
    write_ranking(ranking, folder)
    return html.parse(folder / 'report.html').getroot()


def test_json_and_csv_hold_the_same_ranking(tmp_path):
    write_ranking(make_ranking({'a': 0.2, 'b,"c"': 0.6}, skipped=[Skipped('d', 'why')]), tmp_path)
    stored = json.loads((tmp_path / 'ranking.json').read_bytes())
    rows = list(csv.DictReader((tmp_path / 'ranking.csv').read_text().splitlines()))
    assert stored['format_version'] == 1
    assert stored['skipped'] == [{'name': 'd', 'reason': 'why'}]
    assert [(row['rank'], row['name']) for row in rows] == [('1', 'b,"c"'), ('2', 'a')]
    for row, model in zip(rows, stored['models'], strict=True):
        assert {name: float(row[name]) for name in model['scores']} == model['scores']


def test_names_stay_text_in_the_report_and_nothing_is_fetched(tmp_path):
    ranking = make_ranking(
        {MARKUP: 0.6, 'b': 0.2}, target=MARKUP, skipped=[Skipped(MARKUP, MARKUP)]
    )
    ranking.finetune = FineTuning(MARKUP, MARKUP, MARKUP)
    page = report_of(with_truth(ranking, [0.3, 0.2]), tmp_path)
    assert not page.xpath('//script | //img | //link | //*[@src or @href]')
    assert page.xpath('//table[@id="ranking"]//td[@class="name"]/text()') == [MARKUP, 'b']
    assert page.xpath('//pre/text()') == [MARKUP]


@pytest.mark.parametrize('name', ['=1+1', '+1', '-1', '@SUM(A1)', '\t=1'])
def test_a_name_is_no_formula_in_the_csv(tmp_path, name):
    write_ranking(make_ranking({name: 0.5}), tmp_path)
    (row,) = csv.DictReader((tmp_path / 'ranking.csv').read_text().splitlines())
    assert row['name'] == f"'{name}"


def test_a_name_cannot_steer_the_terminal():
    assert r'\x1b[2Jname' in format_ranking(make_ranking({'\x1b[2Jname': 0.5}))


def test_marks_lie_at_their_truth_and_score(tmp_path):
    ranking = with_truth(make_ranking({'a': 0.9, 'b': 0.3, 'c': 0.1}), [0.2, 0.4, 0.3])
    (chart,) = report_of(ranking, tmp_path).xpath(
        '//svg[@aria-label="U-LogME against Fine-tuned mAP"]'
    )
    at = {
        mark.findtext('title'): [float(n) for n in mark.get('transform')[10:-1].split()]
        for mark in chart.iter('g')
    }
    ticks = {tick.text: tick for tick in chart.xpath('text[@text-anchor="end"]')}
    assert at['c'][0] == pytest.approx((at['a'][0] + at['b'][0]) / 2, abs=0.1)
    assert at['a'][0] < at['b'][0]
    assert at['a'][1] < float(ticks['0.8'].get('y')) < float(ticks['0.4'].get('y')) < at['b'][1]


@pytest.mark.parametrize('images', [1, 10])
@pytest.mark.parametrize('qualities', [{'a': 0.5}, {'a': 0.5, 'b': 0.5, 'c': 0.5}])
def test_one_model_one_image_and_ties_show_no_nan(tmp_path, qualities, images):
    ranking = with_truth(make_ranking(qualities, images=images), [0.0] * len(qualities))
    write_ranking(ranking, tmp_path)
    texts = [format_ranking(ranking), *(path.read_text() for path in tmp_path.glob('*.*'))]
    assert len(texts) == 4 and not any('nan' in text.lower() for text in texts)
