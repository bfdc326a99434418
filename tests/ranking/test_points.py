import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdet_omdet.formats.records import Record
from mmdet_omdet.ranking.points import BACKGROUND, IGNORED, OBJECT, POINTS_PER_IMAGE, draw_points

SIZE = np.array([200, 100])


def record_of(boxes, labels, ignored=()):
    """An image of 400x200, which the models see at half that size."""
    flags = np.isin(np.arange(len(boxes)), ignored)
    return Record('', 400, 200, np.float32(boxes), np.array(labels), flags, flags, flags)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 80), st.integers(0, 511))
def test_a_point_is_an_object_if_the_middle_of_a_box_holds_it(count, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, [300, 100], (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0.5, 100, (count, 2))])
    points = draw_points(record_of(boxes, range(count)), SIZE, seed)
    assert points.positions.shape == (POINTS_PER_IMAGE, 2)
    assert ((points.positions >= 0) & (points.positions <= SIZE)).all()
    assert (points.kinds == OBJECT).sum() >= min(4 * count, POINTS_PER_IMAGE // 2)
    for (x, y), kind in zip(points.positions, points.kinds, strict=True):
        is_held = any(
            3 * x1 + x2 <= 4 * x <= x1 + 3 * x2 and 3 * y1 + y2 <= 4 * y <= y1 + 3 * y2
            for x1, y1, x2, y2 in boxes / 2
        )
        assert kind == (OBJECT if is_held else BACKGROUND)

    np.testing.assert_allclose(points.objects, boxes[points.object_labels] / 2, atol=1e-4)
    assert len(set(points.object_labels)) == min(count, 24)
    sides = np.tile(points.objects[:, 2:] - points.objects[:, :2], 2)
    assert 0.2 < np.abs((points.proposals - points.objects) / sides).max() <= 0.25


def test_a_grid_has_the_cell_centres_of_a_proposal_with_a_quarter_added_to_each_side():
    points = draw_points(record_of([[20, 20, 60, 60]], [0]), SIZE, 0)
    points.proposals[1] = [10, 20, 30, 60]
    expected = [[x, y] for y in (16, 28, 40, 52, 64) for x in (8, 14, 20, 26, 32)]
    np.testing.assert_allclose(points.places()[POINTS_PER_IMAGE + 25 :][:25], expected)


def test_an_ignored_region_is_no_background_but_hides_no_object():
    points = draw_points(record_of([[20, 20, 60, 60], [0, 0, 200, 200]], [5, 5], [1]), SIZE, 0)
    assert set(points.kinds[points.positions[:, 0] < 100].tolist()) == {OBJECT, IGNORED}
    assert set(points.kinds[points.positions[:, 0] > 100].tolist()) == {BACKGROUND}


def test_the_positions_depend_on_neither_the_classes_nor_the_order_of_the_boxes():
    boxes = [[20, 20, 60, 60], [100, 30, 300, 90], [20, 100, 50, 180]]
    first = draw_points(record_of(boxes, [0, 1, 2]), SIZE, 3)
    second = draw_points(record_of(boxes[::-1], [1, 1, 0]), SIZE, 3)
    assert (first.places() == second.places()).all()
