import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmcv import rescale_size

from mmdet_omdet.errors import UserError
from mmdet_omdet.ranking.resize import Resize


@given(st.integers(20, 5000), st.integers(20, 5000))
def test_sizes_are_mmdets_except_that_the_default_never_enlarges(width, height):
    expected = rescale_size((width, height), (1333, 800))
    sizes = np.array([[width, height]])
    assert tuple(Resize.parse('800x1333').apply(sizes)[0]) == expected
    assert tuple(Resize.parse(None).apply(sizes)[0]) == min(expected, (width, height))


@pytest.mark.parametrize('size', ['', 'x', '0', '31', '640x', '99999', '6.4', -1])
def test_a_mistaken_size_is_refused(size):
    with pytest.raises(UserError, match='like 640'):
        Resize.parse(size)
