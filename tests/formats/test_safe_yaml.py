import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import layouts

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.safe_yaml import read_yaml


@pytest.fixture
def read(tmp_path):
    return lambda text: read_yaml(layouts.write_file(tmp_path / 'a.yaml', text))


def test_scalars_stay_text(read):
    names = ['no', '1', '007', '1.10', 'null', '2024-01-02', '1:30']
    assert read(f'\ufeffa: [{", ".join(names)}]\t\r\nb:\r\n') == {'a': names, 'b': None}


def test_aliases_and_merges_work(read):
    assert read('a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}')['b'] == {'p': '1', 'q': '3'}


@given(
    document=st.recursive(
        st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
def test_what_pyyaml_writes_is_read_back(tmp_path_factory, document):
    path = layouts.write_file(tmp_path_factory.getbasetemp() / 'a.yaml', yaml.safe_dump(document))
    assert read_yaml(path) == document


def bomb(level):
    return 'k0: &k0 {a: b}\n' + ''.join(
        f'k{i + 1}: &k{i + 1} {level.replace("X", ", ".join([f"*k{i}"] * 9))}\n' for i in range(12)
    )


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (bomb('[X]'), 'aliases expand'),
        (bomb('{<<: [X]}'), 'aliases expand'),
        ('&a [*a]', 'aliases expand'),
        ('[' * 100_000, '32 levels'),
        ('- &k0 []\n' + ''.join(f'- &k{i + 1} [*k{i}]\n' for i in range(40)), '32 levels'),
        ('a: ' + 'x' * (1 << 20), 'limit'),
        ('a: 1\na: 2', 'line 2.*twice'),
        ('a: [1\nb: 2', 'line 2'),
        ('a: !!python/name:builtins.len', 'line 1.*constructor'),
        ('a: !!int x', 'Correct the YAML'),
    ],
    ids=range(10),
)
def test_a_faulty_or_excessive_document_is_refused(text, message, read):
    with pytest.raises(UserError, match=rf'a\.yaml.*{message}'):
        read(text)
