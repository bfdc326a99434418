import pytest

from mmdet_omdet.formats.class_names import match_names


@pytest.mark.parametrize(
    ('asked', 'known', 'expected'),
    [
        (['rbc', 'cat'], ['RBC', 'WBC'], {'rbc': 'RBC'}),
        (['Fire-Truck', 'a_b'], ['fire truck', 'A B'], {'Fire-Truck': 'fire truck', 'a_b': 'A B'}),
        (['a', 'A'], ['A'], {'A': 'A'}),
        (['ab'], ['Ab', 'aB'], {}),
        (['CD4-'], ['CD4'], {}),
    ],
)
def test_a_retyped_name_is_found_unless_that_is_ambiguous(asked, known, expected):
    assert match_names(asked, known) == expected
