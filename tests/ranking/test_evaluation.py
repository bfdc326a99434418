import pytest
from support.rankings import make_ranking

from mmdet_omdet.ranking.evaluation import evaluate
from mmdet_omdet.zoo.entries import ZooEntry


@pytest.fixture
def ranking():
    """The scores and COCO AP follow the truth; size and Open Images AP go against it."""
    qualities = {
        ZooEntry('a', source_dataset='COCO', source_ap=44): 0.9,
        ZooEntry('b', source_dataset='COCO', source_ap=40): 0.7,
        ZooEntry('c', source_dataset='Open Images', source_ap=61): 0.5,
        ZooEntry('d'): 0.3,
        ZooEntry('untried', source_dataset='COCO', source_ap=50): 0.1,
    }
    ranking = make_ranking(qualities)
    for model, truth in zip(ranking.models, [0.4, 0.3, 0.2, 0.1, None], strict=True):
        model.truth = truth
    return ranking


def test_static_rankings_stand_beside_the_scores_without_open_images(ranking):
    found = evaluate(ranking).rankings
    assert (found['det_logme'].models, found['det_logme'].tau.value) == (4, 1)
    assert (found['coco_ap'].models, found['coco_ap'].tau.value) == (2, 1)
    assert (found['parameters'].tau.value, found['parameters'].rel_at_1.value) == (-1, 0.25)


def test_mu_moves_det_logme_from_u_logme_to_iou_logme(ranking):
    for model in ranking.models:
        model.scores['iou_logme'] *= -1
    ranking.models[0].ablations['center_norm'] = 0
    evaluation = evaluate(ranking)
    assert [evaluation.mu[mu].tau.value for mu in ('0', '0.8', '1', '10')] == [1, 1, None, -1]
    assert evaluation.ablations['border_norm'].tau.value == 1
    assert evaluation.ablations['center_norm'].tau.value == 0


def test_a_remembered_evaluation_follows_a_changed_truth(ranking):
    assert evaluate(ranking) == evaluate(ranking)
    ranking.models[0].truth = 0.0
    assert evaluate(ranking).rankings['det_logme'].tau.value == 0
