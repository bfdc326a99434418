import numpy as np
import pytest

from mmdet_omdet.formats.images import lettering as module
from mmdet_omdet.formats.images.drawing import draw_title
from mmdet_omdet.formats.images.lettering import legible, lettering

PAIRS = [
    '猫 犬',
    '貓 龙',
    'ねこ いぬ',
    '개 소',
    'кот пёс',
    'γάτα φίδι',
    'قطة كلب',
    'כלב סוס',
    'गाय शेर',
]


@pytest.mark.parametrize('pair', [*PAIRS, 'แมว หมา', '猫แมว 猫หมา'])
def test_two_names_of_one_length_keep_their_letters_and_look_different(pair):
    names = pair.split()
    assert [legible(name) for name in names] == names
    first, second = (draw_title(name, 100, 24) for name in names)
    assert first.any() and not np.array_equal(first, second)


def test_letters_that_no_font_has_are_spelled_out_and_marked(monkeypatch):
    monkeypatch.setattr(module, '_font_with', lambda char: 'DejaVu' if char.isascii() else None)
    first, second = map(legible.__wrapped__, '妈马')
    assert first[:4] == second[:4] == 'Ma #' and first != second


def test_long_names_that_differ_at_the_end_stay_different():
    first, second = (legible('x' * 200 + end) for end in 'ab')
    assert first != second and len(first) <= module.LONGEST_TEXT


@pytest.mark.parametrize(
    ('text', 'shown'),
    [
        ('אב גד 0.93', 'דג בא 0.93'),
        ('كلب', '\ufe90\ufee0\ufedb'),
        ('\u092c\u093f\u0932', '\u093f\u092c\u0932'),
    ],
)
def test_without_fribidi_letters_are_joined_and_put_in_the_order_seen(text, shown):
    assert module._laid_out(text) == shown


def test_stacked_marks_are_not_cut_off():
    letters = lettering('ปี้', 11)
    assert not letters[0].any() and letters[1:3].any()
