import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from mmdet_omdet.datasets.packed_list import PackedList
from mmdet_omdet.datasets.task_sampler import TaskSampler
from mmdet_omdet.formats import ANY_CLASS


def draw(classes, labels, max_labels=80, ignored=None, **extra):
    """Box i is [i, i, i, i], so that a kept box says which one it was."""
    results = dict(
        text=tuple(map(str, range(classes))),
        gt_bboxes=np.arange(len(labels)).repeat(4).reshape(-1, 4),
        gt_bboxes_labels=np.array(labels, int),
        gt_ignore_flags=np.array(ignored or [False] * len(labels), bool),
    )
    return TaskSampler(max_labels)(results | extra)


def is_uniform(values, support):
    counts = Counter(values)
    return set(counts) == set(support) and chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize(('classes', 'limit'), [(3, 80), (50, 8)])
def test_the_size_is_uniform_up_to_k_or_the_vocabulary(classes, limit):
    random.seed(0)
    sizes = [len(draw(classes, [0, 1], limit)['text']) for _ in range(2000)]
    assert is_uniform(sizes, range(1, min(classes, limit) + 1))


def test_kept_classes_and_negatives_are_uniform():
    random.seed(0)
    tasks = [draw(9, [0, 1, 2], 5)['text'] for _ in range(3000)]
    assert is_uniform([name for task in tasks if len(task) < 3 for name in task], '012')
    assert is_uniform([name for task in tasks for name in task if name > '2'], '345678')


@given(st.lists(st.integers(0, 11), max_size=12), st.integers(1, 15), st.integers(0, 999))
def test_present_classes_come_first_and_keep_all_their_boxes(labels, limit, seed):
    random.seed(seed)
    results = draw(12, labels, limit)
    task, present = [int(name) for name in results['text']], set(labels)
    assert len(set(task)) == len(task)
    assert set(task) <= present if len(task) <= len(present) else set(task) > present
    kept = [index for index, label in enumerate(labels) if label in task]
    assert results['gt_bboxes'][:, 0].tolist() == kept
    assert [task[label] for label in results['gt_bboxes_labels']] == [labels[i] for i in kept]


def test_a_federated_image_gets_only_verified_negatives():
    random.seed(0)
    draws = [draw(100, [5, 6], negatives=(7, 8), not_exhaustive=(6,)) for _ in range(200)]
    assert {name for results in draws for name in results['text']} == set('5678')
    for results in draws:
        incomplete = [results['text'][label] for label in results['not_exhaustive']]
        assert incomplete == ['6'] * ('6' in results['text'])


def test_an_image_of_which_nothing_is_known_teaches_nothing():
    results = draw(100, [], negatives=())
    assert (len(results['text']), results['not_exhaustive']) == (1, (0,))


def test_ignore_regions_stay_with_the_labels_they_apply_to():
    random.seed(0)
    for _ in range(30):
        results = draw(3, [0, 1, ANY_CLASS], ignored=[False, True, True])
        assert results['gt_bboxes'][:, 0].tolist() == [0, *[1] * ('1' in results['text']), 2]
        assert results['gt_bboxes_labels'][-1] == ANY_CLASS


def test_a_caption_is_filled_up_to_k_with_phrases_that_it_does_not_contain():
    random.seed(0)
    entities = PackedList(['A cat', 'a cat', 'the mat', *(f'thing {n}' for n in range(9))])
    for _ in range(20):
        results = draw(0, [0], 6, text=('A cat',), caption='A cat on the mat', entities=entities)
        own, *others = results['text']
        assert (own, len(set(others))) == ('A cat', 5)
        assert all(other.startswith('thing') for other in others)
