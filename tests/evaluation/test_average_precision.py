import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import layouts

from mmdet_omdet.evaluation.average_precision import average_precision
from mmdet_omdet.evaluation.recall import grounding_recall
from mmdet_omdet.evaluation.results import ImageResult
from mmdet_omdet.formats import ANY_CLASS, open_data

NAMES = list('abcdef')


def scenario(folder, seed, federated):
    """A random annotation file, detections near and far from its boxes, and our figures."""
    random = np.random.default_rng(seed)
    picture = layouts.picture().resize((400, 400))
    images, annotations, detections = [], [], []

    def box():
        return [*random.integers(0, 200, 2).tolist(), *random.integers(5, 190, 2).tolist()]

    for image in range(1, 9):
        name = layouts.write_image(folder / f'{image}.jpg', picture).name
        images.append(dict(id=image, file_name=name, width=400, height=400))
        present = random.integers(1, 6, random.integers(0, 9)).tolist()
        for category in present:
            place = dict(image_id=image, category_id=category, bbox=box())
            crowd = int(not federated and random.random() < 0.15)
            area = 0.7 * place['bbox'][2] * place['bbox'][3]
            annotations.append(dict(place, id=len(annotations) + 1, area=area, iscrowd=crowd))
            for _ in range(random.integers(3)):
                near = np.add(place['bbox'], random.integers(-4, 9, 4)).tolist()
                detections.append(dict(place, bbox=near, score=random.uniform(0.3, 1)))
        for category in random.integers(1, 7, 700 if image == 1 else 20).tolist():
            stray = dict(image_id=image, category_id=category, bbox=box())
            detections.append(dict(stray, score=random.random() ** 2))
        if federated:
            images[-1]['neg_category_ids'] = [c for c in (1, 3, 6) if c not in present]
            images[-1]['not_exhaustive_category_ids'] = present[:1]
    categories = [
        dict(id=number, name=name, frequency='rcf'[number % 3])
        for number, name in enumerate(NAMES, 1)
    ]
    content = dict(info={}, images=images, annotations=annotations, categories=categories)
    file = layouts.write_file(folder / 'instances.json', content)

    source = open_data(file)
    split, results = source.read(source.splits[0]), []
    for record in split.records:
        own = [d for d in detections if record.image.endswith(f'/{d["image_id"]}.jpg')]
        boxes, scores, ids = (
            np.array([d[k] for d in own]) for k in ('bbox', 'score', 'category_id')
        )
        boxes[:, 2:] += boxes[:, :2]
        results.append(ImageResult(record, boxes, scores, ids - 1))
    figures = average_precision(results, split.classes, split.frequency, {'two': NAMES[:2]})
    return str(file), json.loads(json.dumps(detections)), figures


@pytest.mark.parametrize('seed', range(4))
def test_ap_equals_pycocotools(tmp_path, seed):
    file, detections, ours = scenario(tmp_path, seed, federated=False)

    def reference(*categories):
        truth = COCO(file)
        evaluator = COCOeval(truth, truth.loadRes(detections), 'bbox')
        evaluator.params.catIds = list(categories)
        evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
        return evaluator.stats

    keys = ('AP', 'AP50', 'AP75', 'APs', 'APm', 'APl')
    assert ours['AP'] > 0.02
    assert [ours.get(key, -1) for key in keys] == pytest.approx(reference(*range(1, 7))[:6])
    assert [ours['AP_two'], ours['AP50_two']] == pytest.approx(reference(1, 2)[:2])
    assert ours['classes']['c'] == pytest.approx(reference(3)[0])


@pytest.mark.parametrize('seed', range(4))
def test_federated_ap_equals_the_lvis_toolkit(tmp_path, seed, monkeypatch):
    from lvis import LVISEval

    monkeypatch.setattr(np, 'float', float, raising=False)  # The toolkit predates numpy 1.24.
    file, detections, ours = scenario(tmp_path, seed, federated=True)
    evaluator = LVISEval(file, detections, 'bbox')
    evaluator.run()
    theirs = {key: value for key, value in evaluator.results.items() if key.startswith('AP')}
    assert len(theirs) == 9
    assert {key: ours.get(key, -1) for key in theirs} == pytest.approx(theirs)


@pytest.fixture
def record(tmp_path):
    return open_data(layouts.voc(tmp_path)).read('train').records[0]


@pytest.mark.parametrize(
    ('label', 'crowd', 'strays', 'expected'),
    [
        (0, False, 1, 1),
        (0, False, 2, 1 / 2),
        (0, True, 2, 1),
        (ANY_CLASS, True, 2, 1),
        (1, True, 2, 1 / 3),
    ],
)
def test_a_difficult_object_excuses_one_detection_and_a_region_all(
    record, label, crowd, strays, expected
):
    flags = dict(ignored=np.array([False, True]), crowd=np.array([False, crowd]))
    record = replace(record, labels=np.array([0, label]), **flags)
    boxes = record.boxes[[1] * strays + [0]]
    result = ImageResult(record, boxes, np.linspace(1, 0.5, len(boxes)), np.zeros(len(boxes), int))
    assert average_precision([result], 'ab', {}, {})['AP'] == pytest.approx(expected)


def test_no_detections_give_an_ap_of_zero(record):
    nothing = ImageResult(record, np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))
    assert average_precision([nothing], 'ab', {}, {})['AP'] == 0


def test_recall_counts_the_rank_of_each_phrases_first_hit(record):
    def hit_at(*ranks):
        boxes = np.tile(np.float32([0, 0, 2, 2]), (2, 12, 1))
        boxes[[0, 1], ranks] = record.boxes
        scores = np.tile(np.linspace(1, 0, 12), 2)
        return ImageResult(record, boxes.reshape(-1, 4), scores, np.repeat([0, 1], 12))

    recall = grounding_recall([hit_at(0, 4), hit_at(5, 10)])
    assert recall == {'R@1': 0.25, 'R@5': 0.5, 'R@10': 0.75}
