import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine import Config

from mmdet_omdet.engine.config_text import assignments
from mmdet_omdet.errors import UserError

TRICKS = ['{{ fileDirname }}', '{{_base_.x}}', '{{$HOME:a}}', "'); 1/0 #", '\\', '\n', 'inf']
TEXT = st.lists(st.sampled_from(TRICKS) | st.text(), max_size=3).map(''.join)
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(st.sampled_from(['a', 'in', '.norm', 'ﬁ']), inner)
    ),
    max_leaves=12,
)


@given(PLAIN, TEXT)
def test_mmengine_reads_back_what_was_written(tmp_path_factory, value, text):
    path = tmp_path_factory.mktemp('config') / 'config.py'
    path.write_text(assignments(dict(value=value, name=text)))
    assert Config.fromfile(path).to_dict() == dict(value=value, name=text)


def test_an_object_is_refused():
    with pytest.raises(UserError, match='not plain data'):
        assignments(dict(value=object()))
