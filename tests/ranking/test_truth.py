import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdet_omdet.errors import UserError
from mmdet_omdet.ranking.csv_text import csv_text
from mmdet_omdet.ranking.truth import read_truth

NAMES = ['resnet_50', 'regnet 1.6gf', 'модель']
CLEAN = 'model,mAP\nresnet_50,0.452\nregnet 1.6gf,0.3\nмодель,0\n'
TRUTH = dict(zip(NAMES, [0.452, 0.3, 0], strict=True))


@pytest.fixture(scope='module')
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp('truth') / 'truth.csv'

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_truth(path, NAMES)

    return read


SEMICOLONS = CLEAN.replace(',', ';').replace(';0.', ';0,')
SAVED = {
    'clean': CLEAN,
    'BOM and CRLF': '\ufeff' + CLEAN.replace('\n', '\r\n'),
    'blank lines': '\n' + CLEAN.replace('\n', '\n\n,,\n'),
    'trailing commas and spaces': CLEAN.replace(',', ' , ').replace('\n', ' ,,\n'),
    'semicolons with decimal commas': SEMICOLONS,
    "Excel's separator line": 'sep=;\n' + SEMICOLONS,
    'tabs': CLEAN.replace(',', '\t'),
    'a title and a total': 'Results, by model\n\n' + CLEAN + 'Mean,0.25\n',
    'case': CLEAN.upper(),
    'quotes': '"model","mAP"\n"resnet_50","0,452"\n"regnet 1.6gf", "0.3"\n"модель","0"',
    'per cent': CLEAN.replace('0.452', '45.2').replace('0.3', '30'),
    'per cent signs': CLEAN.replace('0.452', '45.2%').replace('0.3', '30 %'),
    'more columns': 'AP,mAP,Model name\n1,.452,resnet_50\n1,3e-1,regnet 1.6gf\n1,0,модель',
    'no header': SEMICOLONS.split('\n', 1)[1],
    'a row twice': CLEAN + 'resnet_50,0.452\n',
}


@pytest.mark.parametrize('text', SAVED.values(), ids=SAVED)
def test_files_as_people_save_them_read_as_the_clean_one(read, text):
    assert read(text) == TRUTH


def test_a_column_marked_as_per_cent_may_hold_values_below_one(read):
    assert read('model,mAP (%)\nresnet_50,0.5\nмодель,2') == {'resnet_50': 0.005, 'модель': 0.02}


def test_a_model_without_a_value_is_left_out(read):
    assert read('model,mAP\nresnet_50,n/a\nмодель,\nregnet 1.6gf,0.3') == {'regnet 1.6gf': 0.3}


def test_a_misspelt_model_is_reported_with_the_nearest_name(read, capsys):
    assert 'resnet_50' not in read(CLEAN.replace('resnet_50', 'resnet50'))
    assert "'resnet50' (did you mean 'resnet_50'?)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (CLEAN.replace('0.452', '0,452'), 'line 2: 3 values .* decimal mark'),
        (CLEAN.replace('0.452', '45.2'), 'line 3: 0.3 may be a fraction, but line 2'),
        (CLEAN.replace('0.3', 'good'), "line 3: 'good' is no mAP"),
        (CLEAN.replace('0.3', '-0.3'), "line 3: '-0.3' is no mAP"),
        (CLEAN.replace('0.3', '300'), "line 3: '300' is no mAP"),
        (CLEAN + 'resnet_50,0.5', 'line 5: .* another mAP on line 2'),
        (CLEAN.replace('mAP', 'loss'), 'no row that names the columns'),
        ('', 'no row that names the columns'),
        (CLEAN.encode('utf-16'), 'as UTF-8'),
        (CLEAN + '\n' * 2**20, 'the limit'),
    ],
    ids=range(10),
)
def test_an_ambiguous_file_is_refused_with_its_line_and_cause(read, text, message):
    with pytest.raises(UserError, match=f'truth.csv.*{message}'):
        read(text)


@given(st.lists(st.sampled_from([*NAMES, *',;"\n\r\0%-', '\n', ',', '0.5', '7', '1e999'])))
def test_any_text_gives_fractions_or_a_message(read, parts):
    try:
        truth = read('model,mAP\n' + ''.join(parts))
    except UserError as error:
        assert 'truth.csv' in str(error)
    else:
        assert all(0 <= value <= 1 for value in truth.values())


def test_a_name_that_our_own_table_shields_from_spreadsheets_is_found(tmp_path):
    path = tmp_path / 'truth.csv'
    path.write_text(csv_text([['model', 'mAP'], ['=a', 0.1], ['b', 0.2], ["'b", 0.3]]))
    assert read_truth(path, ["'b", '=a', 'b']) == {'=a': 0.1, 'b': 0.2, "'b": 0.3}
