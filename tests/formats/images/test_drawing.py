import numpy as np
import pytest

from mmdet_omdet.formats.images.drawing import colour_of, draw_boxes

BLANK = np.zeros((200, 300, 3), np.uint8)


def test_a_box_is_outlined_in_its_names_colour_below_its_caption():
    drawn = draw_boxes(BLANK, [[50, 60, 150, 160], [200, 60, 280, 160]], ['cat', 'dog'])
    assert tuple(drawn[100, 50]) == tuple(drawn[160, 100]) == colour_of('cat')
    assert tuple(drawn[100, 200]) == colour_of('dog') != colour_of('cat')
    assert len(np.unique(drawn[48:58, 52:70, 1])) > 2
    assert not drawn[62:159, 52:149].any() and not BLANK.any()


def test_of_two_captions_in_one_place_the_higher_score_is_shown():
    box = [50, 60, 150, 160]
    both = draw_boxes(BLANK, [box, box], ['a long name', 'dog'], [0.3, 0.9])
    assert np.array_equal(both, draw_boxes(BLANK, [box], ['dog'], [0.9]))


@pytest.mark.parametrize(
    'name', ['猫', 'кошка', 'قطة', 'a\nb', '', '\udcff', 'x' * 100_000], ids=range(7)
)
@pytest.mark.parametrize('side', [1, 200])
def test_any_name_can_be_drawn_on_any_image(name, side):
    drawn = draw_boxes(BLANK[:side, :side], [[500, 500, -9, -9]], [name])
    assert drawn.shape == (side, side, 3) and drawn.any()


def test_no_boxes_give_a_plain_copy():
    assert np.array_equal(draw_boxes(BLANK, [], [], []), BLANK)
