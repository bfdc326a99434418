import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import layouts
from support.layouts import BOXES

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import open_data
from mmdet_omdet.formats.readers.voc_xml import read_alone, read_together

XML = layouts.voc_xml('a.jpg')
PART = (
    '<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>'
    '</bndbox></part>'
)


@pytest.fixture
def read(tmp_path):
    def read(xml, encoding='utf-8'):
        layouts.write_image(tmp_path / 'a.jpg')
        (tmp_path / 'a.xml').write_bytes(xml.encode(encoding))
        return open_data(tmp_path).read('all')

    return read


@pytest.mark.parametrize(
    'xml',
    [
        XML.replace('<object>', '<object>' + PART),
        XML.replace('a.jpg', 'C:\\old\\name.png'),
        XML.replace('>9<', '> 9.0 <').replace('>41<', '>41,0<'),
        XML.replace('xmin', 'XMin').replace('object', 'Object'),
        layouts.voc_xml('a.jpg', boxes=[box[2:] + box[:2] for box in BOXES]),
        XML.replace('<difficult>0</difficult>', ''),
        XML.replace('<annotation>', '<annotation xmlns="urn:tool"><!-- checked -->'),
        '\n<?xml version="1.0"?>\n' + XML.replace('cat', '\n cat\n'),
    ],
    ids=['part', 'stale', 'floats', 'case', 'reversed', 'no flag', 'namespace', 'spaces'],
)
def test_home_made_xml_reads_as_the_clean_file(xml, read):
    split = read(xml)
    assert split.classes == ('cat', 'dog')
    assert np.array_equal(split.records[0].boxes, BOXES)


@pytest.mark.parametrize('encoding', ['utf-16', 'gbk'])
def test_the_declared_encoding_is_used(encoding, read):
    xml = f'<?xml version="1.0" encoding="{encoding}"?>' + XML.replace('dog', '狗')
    assert read(xml, encoding).classes == ('cat', '狗')


@pytest.mark.parametrize('flag', ['1', 'True'])
def test_a_difficult_object_is_ignored_but_is_no_crowd(flag, read):
    (record,) = read(XML.replace('<difficult>0', f'<difficult>{flag}', 1)).records
    assert (record.ignored.tolist(), record.crowd.any()) == ([True, False], False)


FILES = st.builds(
    lambda start, boxes, part: (
        start + layouts.voc_xml('a.jpg', 'abé', boxes=boxes).replace('<object>', '<object>' + part)
    ),
    st.sampled_from(['', '\ufeff', '<?xml version="1.0" encoding="UTF-8"?>\n']),
    st.lists(st.tuples(*[st.floats(-1e4, 1e4)] * 4), max_size=3),
    st.sampled_from(['', PART]),
)


@given(
    files=st.lists(FILES, min_size=1, max_size=4),
    flag=st.sampled_from(['', '<difficult>0</difficult>', '<difficult>1</difficult>']),
)
def test_reading_files_together_agrees_with_reading_each_alone(files, flag):
    files = [xml.replace('<difficult>0</difficult>', flag).encode() for xml in files]
    assert read_together(files) == [read_alone(data, 'a.xml') for data in files]


@pytest.mark.parametrize(
    'odd',
    [
        XML.replace('<difficult>0</difficult>', '', 1),
        XML.replace('object>', 'Object>', 2),
        XML.replace('<object>', '<!-- <object>', 1).replace('</object>', '</object> -->', 1),
        XML.replace('<filename>a.jpg</filename>', ''),
        XML + XML,
    ],
    ids=range(5),
)
def test_a_file_that_would_shift_the_columns_is_not_read_with_others(odd):
    assert read_together([odd.encode(), XML.encode()]) is None


def test_the_filename_finds_an_image_that_is_named_otherwise(tmp_path):
    layouts.write_image(tmp_path / 'photos' / 'IMG_7.jpg')
    layouts.write_file(tmp_path / 'xml' / '1.xml', layouts.voc_xml('IMG_7.jpg'))
    assert open_data(tmp_path).read('all').records[0].image.endswith('IMG_7.jpg')


def test_a_stale_filename_does_not_take_the_image_of_another_file(read, tmp_path):
    layouts.write_file(tmp_path / 'copy.xml', XML)
    split = read(XML)
    assert (len(split.records), split.problems) == (1, ['Missing images, left out (1): copy.'])


def test_lists_may_hold_paths_and_what_they_miss_is_named(tmp_path):
    root = layouts.voc(tmp_path / 'v', splits=['train'], count=4)
    (root / 'ImageSets' / 'Main' / 'trainval.txt').unlink()
    lines = ['C:\\data\\v_train_000.JPG', 'v_train_001  1', 'v_train_002,', 'gone']
    layouts.write_file(root / 'ImageSets' / 'Main' / 'train.txt', '\n'.join(lines))
    split = open_data(root).read('train')
    assert len(split.records) == 3
    assert 'gone' in split.problems[0] and 'v_train_003.xml' in split.problems[1]


def test_a_class_of_one_split_is_a_class_of_all(tmp_path):
    root = layouts.voc(tmp_path / 'v')
    layouts.write_file(root / 'Annotations' / 'v_test_000.xml', XML.replace('cat', 'ant'))
    assert open_data(root).read('train').classes == ('ant', 'cat', 'dog')


@pytest.mark.parametrize(
    ('xml', 'message'),
    [
        (XML.replace('>41<', '>wide<'), 'line 4.*<xmax>'),
        (XML.replace('<name>dog</name>', ''), 'line 9.*<name>'),
        (XML.replace('</size>', ''), r'line \d+.*size'),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]>' + XML.replace('cat', '&e;'), 'entit'),
    ],
    ids=['number', 'name', 'syntax', 'external'],
)
def test_a_faulty_file_is_named_with_its_fault(xml, message, read):
    with pytest.raises(UserError, match=rf'a\.xml.*{message}'):
        read(xml)


def test_names_that_look_the_same_are_one_class_and_case_is_pointed_out(read):
    names = ['café  noir', 'cafe\u0301\xa0noir', 'Café noir']
    split = read(layouts.voc_xml('a.jpg', names, boxes=BOXES[:1] * 3))
    assert split.classes == ('Café noir', 'café noir')
    assert 'differ only in case' in split.problems[0]


BOX = '<bndbox><xmin>29</xmin><ymin>23</ymin><xmax>69</xmax><ymax>43</ymax></bndbox>'
ROTATION = '<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>'
POLYGON = '<polygon><x1>29</x1><y1>23</y1><x2>69</x2><y2>30</y2><x3>40</x3><y3>43</y3></polygon>'
POINTS = ''.join(f'<pt><x>{x}</x><y>{y}</y></pt>' for x, y in [(29, 23), (69, 30), (40, 43)])
TURNED = '<robndbox><cx>48</cx><cy>32</cy><w>40</w><h>20</h><angle>1.570796</angle></robndbox>'
CVAT = '<source><database>Unknown</database><annotation>Unknown</annotation></source>'


@pytest.mark.parametrize(
    ('head', 'shape', 'expected'),
    [
        (CVAT, BOX + ROTATION.format('0.0'), [29, 23, 69, 43]),
        (CVAT, BOX + ROTATION.format('90.0'), [39, 13, 59, 53]),
        ('<owner><name>Label Studio</name></owner>', BOX, [29, 23, 69, 43]),
        ('<database/><annotation/><image/>', '<difficult/>' + BOX, [29, 23, 69, 43]),
        ('', '<type>robndbox</type>' + TURNED, [38, 12, 58, 52]),
        ('<source><database>roboflow.com</database></source>', BOX + POLYGON, [28, 22, 68, 42]),
        ('', POLYGON, [28, 22, 68, 42]),
        ('', f'<deleted>0</deleted><polygon>{POINTS}</polygon>', [28, 22, 68, 42]),
        ('', POLYGON.replace('polygon', 'bndbox'), [28, 22, 68, 42]),
        (f'<object><name>b</name><deleted>1</deleted>{BOX}</object>', BOX, [28, 22, 68, 42]),
    ],
    ids=[
        'cvat',
        'cvat turned',
        'label studio',
        'labelme',
        'rolabelimg',
        'roboflow',
        'polygon',
        'points',
        'corners',
        'deleted',
    ],
)
def test_each_tools_shape_gives_the_box_around_it(head, shape, expected, read):
    xml = layouts.voc_xml('a.jpg', []).replace('<size>', head + '<size>')
    end = f'<object><name>a</name>{shape}</object></annotation>\n'
    (box,) = read(xml.removesuffix('</annotation>\n') + end).records[0].boxes
    assert box == pytest.approx(expected, abs=0.001)


def test_the_filename_of_an_image_nearby_beats_a_namesake_far_away(tmp_path):
    root = tmp_path / 'sets' / 'pets'
    for image in (root / 'IMG_7.jpg', tmp_path / 'img' / '1.jpg'):
        layouts.write_image(image)
    layouts.write_file(root / '1.xml', layouts.voc_xml('IMG_7.jpg'))
    split = open_data(root).read('all')
    assert (split.records[0].image, split.problems) == (str(root / 'IMG_7.jpg'), [])
