import pytest
from support.rankings import make_ranking


def test_a_clear_winner_is_the_only_leader():
    ranking = make_ranking({'a': 0.2, 'b': 0.8, 'c': 0.5})
    assert [(model.name, model.rank) for model in ranking.models] == [('b', 1), ('c', 2), ('a', 3)]
    assert ranking.leaders == ['b']
    assert ranking.verdict.startswith('b leads clearly')


def test_close_leaders_are_named_with_the_cheapest():
    ranking = make_ranking({'small': 0.799, 'large': 0.8, 'poor': 0.1}, noise=0.01)
    assert ranking.leaders == ['large', 'small']
    assert 'large and small cannot be told apart' in ranking.verdict
    assert 'cheapest of them to run is small' in ranking.verdict
    assert '--max-images' in ranking.verdict


@pytest.mark.parametrize(('order_by', 'winner'), [('head_score', 'a'), ('det_logme', 'b')])
def test_the_chosen_score_gives_ranks_and_leaders(order_by, winner):
    ranking = make_ranking({'a': 0.2, 'b': 0.8}, order_by=order_by, head_of=lambda q: 1 - q)
    assert (ranking.models[0].name, ranking.leaders) == (winner, [winner])
    assert ranking.score_names[0] == order_by


def test_tied_models_share_a_rank_in_the_zoos_order():
    ranking = make_ranking({'z': 0.5, 'low': 0.1, 'a': 0.5})
    assert [(m.name, m.rank) for m in ranking.models] == [('z', 1), ('a', 1), ('low', 3)]


def test_more_images_are_advised_only_where_the_score_would_read_them(monkeypatch):
    monkeypatch.setattr('mmdet_omdet.ranking.ordering.HEAD_IMAGES', 8)
    close = {'small': 0.799, 'large': 0.8}
    verdict = make_ranking(close, noise=0.01, order_by='head_score').verdict
    assert 'on 8 images' in verdict and '--max-images' not in verdict
    assert '--max-images' in make_ranking(close, noise=0.01, order_by='det_logme').verdict


def test_one_image_claims_no_confidence():
    ranking = make_ranking({'a': 0.2, 'b': 0.8}, images=1)
    assert ranking.models[0].chance_best is None and not ranking.models[0].intervals
    assert 'one image cannot say' in ranking.verdict
