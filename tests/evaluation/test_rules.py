import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import layouts
from support.scoring import scored

from mmdet_omdet.evaluation.columns import in_small_parts


def grid(count):
    """Boxes of 16 pixels, each of which overlaps its neighbours."""
    return [[10 + 12 * (n % 25), 10 + 12 * (n // 25), 16, 16] for n in range(count)]


def write_crowds(folder, images, crowd=None, **image_fields):
    """A COCO file. Each image is a list with the label of each of its objects."""
    annotations = []
    for image, labels in enumerate(images):
        layouts.write_image(folder / f'{image}.png', Image.new('RGB', (340, 240)))
        boxes = [(box, label, 0) for box, label in zip(grid(len(labels)), labels, strict=True)]
        for box, label, flag in boxes + ([(crowd, 0, 1)] if crowd else []):
            place = dict(image_id=image, category_id=label, bbox=box, iscrowd=flag)
            annotations.append(dict(place, id=len(annotations) + 1, area=box[2] * box[3]))
    size = dict(width=340, height=240, **image_fields)
    entries = [dict(id=n, file_name=f'{n}.png', **size) for n in range(len(images))]
    categories = [dict(id=0, name='a'), dict(id=1, name='b')]
    content = dict(info={}, images=entries, annotations=annotations, categories=categories)
    return layouts.write_file(folder / 'instances.json', content)


def perfect(labels):
    return [[*box, 0.9, label] for box, label in zip(grid(len(labels)), labels, strict=True)]


def test_a_perfect_answer_on_a_crowded_image_scores_1_and_the_user_is_told_once(tmp_path, capsys):
    report = scored(write_crowds(tmp_path, [[0] * 300]), {'0': perfect([0] * 300)}, times=2)
    assert report['AP'] == pytest.approx(1)
    assert (report['rules'], report['max_detections']) == ('coco', 300)
    assert capsys.readouterr().err.count('300 objects of one class') == 1


@pytest.mark.parametrize(
    ('images', 'is_crowded'),
    [([[0] * 100 + [1] * 60, [0] * 5], False), ([[0] * 101 + [1] * 9, [0] * 60], True)],
)
def test_only_a_crowded_set_departs_from_pycocotools_and_only_by_the_cap(
    tmp_path, capsys, images, is_crowded
):
    random = np.random.default_rng(0)
    file = write_crowds(tmp_path, images, crowd=[200, 30, 120, 100])
    detections = {}
    for image, labels in enumerate(images):
        rows = np.tile(np.array(perfect(labels)), (2, 1))
        rows[:, :4] += random.integers(-3, 4, (len(rows), 4))
        rows[:, 4] = random.integers(1, 17, len(rows)) / 16  # Equal scores must keep their order.
        detections[str(image)] = rows
    report = scored(file, detections)
    assert report['max_detections'] == (202 if is_crowded else 100)
    assert ('objects' in capsys.readouterr().err) == is_crowded

    truth = COCO(file)
    found = [
        dict(image_id=int(image), bbox=row[:4], score=row[4], category_id=int(row[5]))
        for image, rows in detections.items()
        for row in rows.tolist()
    ]
    evaluator = COCOeval(truth, truth.loadRes(found), 'bbox')
    evaluator.params.maxDets = [10_000 if is_crowded else 100]
    evaluator.params.areaRng = evaluator.params.areaRng[:1]
    evaluator.evaluate(), evaluator.accumulate()
    assert 0.05 < report['AP'] == pytest.approx(evaluator.eval['precision'].mean(), abs=1e-15)


def test_lvis_keeps_its_own_cap(tmp_path, capsys):
    labels = [0] * 400
    file = write_crowds(tmp_path, [labels], neg_category_ids=[], not_exhaustive_category_ids=[])
    report = scored(file, {'0': perfect(labels)})
    assert (report['rules'], report['max_detections']) == ('lvis', 300)
    assert report['AP'] == pytest.approx(76 / 101)
    assert 'even a perfect answer' in capsys.readouterr().err


def test_the_evaluator_never_holds_all_pairs_of_a_crowded_image():
    boxes, ones = np.array(grid(1000), float), np.ones(1000, int)
    truths, found = in_small_parts(
        dict(bbox=boxes, image_id=ones, iscrowd=0 * ones),
        dict(bbox=boxes + 1, image_id=ones, score=ones),
    )
    assert (truths['image_id'] == found['image_id']).all()
    assert np.bincount(truths['image_id']) @ np.bincount(found['image_id']) < 60_000
