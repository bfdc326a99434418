import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.stock_features import level_of

from mmdet_omdet.ranking.features.levels import assign_levels


@pytest.mark.parametrize(
    ('width', 'height', 'stride'),
    [
        (224, 224, 16),
        (223, 224, 8),
        (448, 448, 32),
        (111, 112, 4),
        (0, 0, 4),
        (513, 1, 64),
        (512, 1, 4),
    ],
)
def test_the_limits_are_those_of_the_paper(width, height, stride):
    strides = [4, 8, 16, 32, 64]
    assert strides[assign_levels(torch.tensor([[0.0, 0, width, height]]), strides)] == stride


@given(
    st.lists(st.tuples(st.integers(1, 700), st.integers(1, 700)), min_size=1),
    st.sampled_from([[4, 8, 16, 32], [8, 16, 32, 64, 128], [32], [1, 2, 4]]),
)
def test_all_boxes_at_once_match_the_formula_box_by_box(sides, strides):
    boxes = [[3.0, 5, 3 + width, 5 + height] for width, height in sides]
    wanted = [level_of(box, strides) for box in boxes]
    assert assign_levels(torch.tensor(boxes), strides).tolist() == wanted
