from support import layouts

from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.selection import read_source


def test_a_config_that_lists_dont_care_keeps_its_numbering(tmp_path):
    root = layouts.voc(tmp_path / 'cars', classes=('DontCare', 'car'))
    split = read_source(DataUse(str(root), classes=('DontCare', 'car')))
    record = split.records[0]
    assert split.classes == ('DontCare', 'car')
    assert (record.labels[~record.ignored].tolist(), record.ignored.sum()) == ([1], 1)
