import os

import pytest
from support import downloads, layouts

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import find_target, open_data

# The layout, its format, a folder that people unpack it into, and the images trained on.
TARGETS = {
    'voc': (downloads.voc, 'voc', 'PASCAL_VOC', 12),
    'cityscapes': (downloads.cityscapes, 'cityscapes', 'Cityscapes', 3),
    'soda': (downloads.soda, 'coco', 'SODA10M', 3),
    'crowdhuman': (downloads.crowdhuman, 'crowdhuman', 'CrowdHuman', 3),
    'visdrone': (downloads.visdrone, 'visdrone', 'VisDrone2019', 3),
    'deeplesion': (downloads.deeplesion, 'deeplesion', 'DeepLesion', 3),
}


@pytest.mark.parametrize('name', TARGETS)
@pytest.mark.parametrize('in_own_folder', [True, False])
def test_a_target_is_found_where_its_download_was_unpacked(name, in_own_folder, tmp_path):
    write, format, folder, count = TARGETS[name]
    write(tmp_path / folder if in_own_folder else tmp_path)
    if in_own_folder:
        layouts.yolo(tmp_path / 'another')
    source = open_data(find_target(name, tmp_path))
    assert source.format == format
    assert len(source.read_training().records) == count


@pytest.mark.parametrize(
    ('name', 'parts'),
    [
        ('voc', ['VOCtrainval_06-Nov-2007', 'VOCtest_06-Nov-2007']),
        ('soda', ['labeled_trainval', 'labeled_test']),
    ],
)
def test_archives_may_each_be_unpacked_into_a_folder_beside_them(name, parts, tmp_path):
    TARGETS[name][0](tmp_path / 'whole')
    for file in [path for path in (tmp_path / 'whole').rglob('*') if path.is_file()]:
        if 'VOC2012' not in file.parts:
            inner = file.relative_to(tmp_path / 'whole')
            os.renames(file, tmp_path / 'data' / parts['test' in file.name] / inner)
    layouts.write_file(tmp_path / 'data' / f'{parts[0]}.tar', '')
    source = open_data(find_target(name, tmp_path / 'data'))
    assert len(source.read_training().records) == {'voc': 6, 'soda': 3}[name]
    assert len(source.read_held_out().records) == 3


def test_a_path_is_taken_as_it_is_and_any_folder_by_its_name(tmp_path):
    root = layouts.voc(tmp_path / 'BCCD')
    assert find_target(root, tmp_path / 'elsewhere') == find_target('bccd', tmp_path) == root


def test_a_target_that_is_not_there_says_what_was_expected(tmp_path):
    with pytest.raises(UserError, match=r'gtFine/.*--data-root'):
        find_target('cityscapes', tmp_path / 'nowhere')
    with pytest.raises(UserError, match='Did you mean visdrone'):
        find_target('visdron', tmp_path)
