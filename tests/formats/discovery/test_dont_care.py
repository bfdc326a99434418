import pytest
from support import layouts

from mmdet_omdet.formats import ANY_CLASS, open_data


def odvg(root, classes):
    layouts.odvg(root, grounding=False)
    layouts.write_file(root / 'label_map.json', dict(enumerate(classes)))
    return root


@pytest.mark.parametrize(
    ('write', 'name'),
    [
        (layouts.voc, 'DontCare'),
        (layouts.voc, '__ignore__'),
        (layouts.coco, 'dont_care'),
        (layouts.coco, 'Do not care'),
        (layouts.yolo, "don't care"),
        (layouts.yolo, 'ignored regions'),
        (odvg, 'DONT-CARE'),
    ],
)
def test_dont_care_is_a_region_for_all_classes_and_no_class(write, name, tmp_path):
    split = open_data(write(tmp_path, (name, 'zebra'))).read('train')
    record = split.records[0]
    assert (split.classes, record.labels.tolist()) == (('zebra',), [ANY_CLASS, 0])
    assert record.ignored.tolist() == record.crowd.tolist() == [True, False]


def test_a_name_that_only_contains_the_words_is_a_class(tmp_path):
    classes = ('ignore', 'we dont care sign')
    assert open_data(layouts.yolo(tmp_path, classes)).read('train').classes == classes


def test_federated_lists_follow_their_classes(tmp_path):
    file = layouts.lvis(tmp_path) / 'annotations' / 'lvis_v1_val.json'
    file.write_text(file.read_text().replace('"cat"', '"DontCare"'))
    split = open_data(file).read('val')
    assert split.classes == tuple(split.frequency) == ('dog', 'sea_lion_(animal)')
    assert (split.records[0].negatives, split.records[0].not_exhaustive) == ((1,), (0,))
