"""Each family against transformers' own processor, and through training and saving."""

import shutil
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from PIL import Image
from support import tiny_hf
from support.hub_detectors import FAMILIES, FITTED, WORD_FAMILIES, save_detector
from support.tiny_zoo import write_target

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis.loading import load_for_inference
from mmdet_omdet.apis.train import train
from mmdet_omdet.ranking.features.loading import load_extractor
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_detectors import published

RGB = np.random.default_rng(0).integers(256, size=(9, 14, 3)).astype(np.uint8)
RGB = RGB.repeat(8, 0).repeat(8, 1)
LABELS = ['red', 'tin can']
# Each other family takes the same path as one of these. studies/overfit.py trains them all.
DISTINCT = ['owlv2', 'omdet-turbo', 'grounding-dino', 'rt_detr', 'rf_detr']
DISTINCT = [family for family in DISTINCT if family in FAMILIES]


@pytest.fixture(scope='module')
def saved(tmp_path_factory):
    @cache
    def saved(family):
        folder = tmp_path_factory.mktemp(family)
        return folder, *save_detector(family, folder)

    return saved


def found_by(model, labels=None, rgb=RGB, **options):
    inferencer = OmDetInferencer(model, 'cpu', show_progress=False, **options)
    return inferencer(rgb[..., ::-1].copy(), labels)['predictions'][0]


@torch.no_grad()
def transformers_own(model, processor, labels=None, rgb=RGB):
    """Rows of name, score and box, cut to the image. Grounding DINO gives no names."""
    image, sizes = Image.fromarray(rgb), dict(threshold=0, target_sizes=[rgb.shape[:2]])
    if labels is None:
        output = model(**processor(image, return_tensors='pt'))
        (found,) = processor.post_process_object_detection(output, **sizes)
        names = [model.config.id2label[label] for label in found['labels'].tolist()]
    else:
        output = model(**processor(images=image, text=[labels], return_tensors='pt'))
        if 'grounding' in model.config.model_type:  # No label is a full stop.
            marks = torch.isin(output.input_ids[0], torch.tensor([101, 102, 1012]))
            output.logits[..., marks.nonzero()[:, 0]] = -torch.inf
        (found,) = processor.post_process_grounded_object_detection(output, **sizes)
        is_named = 'grounding' not in model.config.model_type
        names = [labels[n] for n in found['labels']] if is_named else [None] * len(found['boxes'])
    boxes = found['boxes'].clamp(min=0).minimum(torch.tensor(rgb.shape[1::-1] * 2))
    rows = zip(names, found['scores'].tolist(), boxes.tolist(), strict=True)
    return [(n, s, box) for n, s, box in rows if n != 'N/A' and box[0] < box[2] and box[1] < box[3]]


def assert_same(found, rows, least=0.0):
    ours = list(zip(found['label_names'], found['scores'], found['bboxes'], strict=True))
    ours, rows = ([row for row in own if row[1] > least] for own in (ours, rows))
    assert len(ours) == len(rows) > 0
    for name, score, box in rows:
        alike = pytest.approx(score, abs=2e-4), pytest.approx(box, abs=0.02)
        assert any(name in (None, row[0]) and row[1:] == alike for row in ours)


@pytest.mark.parametrize('family', FAMILIES)
def test_a_folder_detects_as_transformers_does(family, saved):
    folder, model, processor = saved(family)
    labels = LABELS if family in WORD_FAMILIES else None
    assert_same(found_by(folder, labels), transformers_own(model, processor, labels))


@pytest.mark.parametrize('name', ['google/owlvit-base-patch32', 'facebook/detr-resnet-50'])
def test_real_weights_detect_as_in_transformers(name, shared_data):
    photo = min((shared_data / 'voc100').rglob('*.jpg'))
    rgb = np.asarray(Image.open(photo).convert('RGB'))
    labels = ['person', 'car', 'tv monitor'] if 'owl' in name else None
    kind = 'AutoModelForZeroShotObjectDetection' if labels else 'AutoModelForObjectDetection'
    model = getattr(transformers, kind).from_pretrained(name)
    rows = transformers_own(model, transformers.AutoProcessor.from_pretrained(name), labels, rgb)
    assert_same(found_by(name, labels, rgb), rows, least=0.01)


def sample(text, boxes=(), labels=(), shape=RGB.shape[:2]):
    truth = InstanceData(
        bboxes=torch.tensor(boxes).view(-1, 4).float(), labels=torch.tensor(labels).long()
    )
    facts = dict(text=text, img_shape=shape, ori_shape=shape)
    return DetDataSample(gt_instances=truth, metainfo=facts)


@pytest.mark.parametrize('family', DISTINCT)
def test_the_loss_falls_on_images_of_two_shapes_of_which_one_is_empty(family, saved):
    model = published(str(saved(family)[0])).build().train()
    wide = torch.from_numpy(RGB).permute(2, 0, 1)
    samples = [sample(('green', 'red'), [8, 8, 40, 56], [1]), sample(('red',), shape=(72, 72))]
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    losses = []
    while len(losses) < 80 and (len(losses) < 2 or losses[-1] > 0.95 * losses[0]):
        torch.manual_seed(0)
        losses.append(sum(model([wide, wide[..., :72]], samples, mode='loss').values()))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] <= 0.95 * losses[0]


@pytest.mark.parametrize('family', DISTINCT)
def test_a_trained_model_needs_no_other_file_and_keeps_its_head(family, saved, tmp_path):
    start = shutil.copytree(saved(family)[0], tmp_path / 'start')
    data = write_target(tmp_path / 'data', 2, ('red', 'traffic_light', 'green'))
    changes = {f'{role}_dataloader.num_workers': 0 for role in ('train', 'val')}
    changes['optim_wrapper.optimizer.lr'] = 0
    train('pretrained', start=start, data=[data], steps=1, work_dir=tmp_path, cfg_options=changes)
    shutil.rmtree(start)
    after = found_by(tmp_path / 'model.pth')
    assert set(after['label_names']) <= {'red', 'traffic_light', 'green'}
    if family in WORD_FAMILIES:
        assert after == found_by(saved(family)[0], ['green', 'red', 'traffic_light'])
    else:
        old, new = saved(family)[1], load_for_inference(tmp_path)[0].model.network.model
        for name, weight in new.state_dict().items():
            whole = old.state_dict()[name]
            rows = [3, 1, 2, 4][: len(weight)] if weight.shape != whole.shape else ...
            assert torch.equal(weight, whole[rows]), name


@pytest.mark.parametrize('family', DISTINCT)
def test_a_family_is_ranked_and_runs_at_another_size(family, saved, scene):
    folder = saved(family)[0]
    features = load_extractor(ZooEntry(family, hf=str(folder)), 'cpu')(*scene.inputs)
    assert len(features) == 8
    assert features.std(0).mean() > 0
    labels = LABELS if family in WORD_FAMILIES else None
    assert found_by(folder, labels, size=130) != found_by(folder, labels)


def test_a_crowded_image_can_have_as_many_detections_as_queries(tmp_path):
    tiny_hf.detr('DeformableDetr', num_queries=150).save_pretrained(tmp_path)
    transformers.DeformableDetrImageProcessor(size=FITTED).save_pretrained(tmp_path)
    assert len(found_by(tmp_path)['scores']) == 150


def test_boxes_count_from_the_canvas_to_which_a_processor_pads(saved, tmp_path):
    model, canvas = saved('rt_detr')[1], dict(height=64, width=64)
    size = dict(max_height=64, max_width=64)
    processor = transformers.RTDetrImageProcessor(size=size, do_pad=True, pad_size=canvas)
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    rgb = RGB[:56]
    rows = transformers_own(model, processor, rgb=rgb)
    rows = [(name, score, [x, 2 * y, x2, min(2 * y2, 56)]) for name, score, (x, y, x2, y2) in rows]
    assert_same(found_by(tmp_path, rgb=rgb), [row for row in rows if row[2][1] < 56])


def test_grounding_dino_is_asked_for_more_labels_than_fit_its_sentence(saved):
    folder, first, second = saved('grounding-dino')[0], ['a' * 14, 'St. John'], ['c' * 14, 'd']
    together, *apart = (found_by(folder, labels) for labels in (first + second, first, second))
    rows = [zip(one['label_names'], one['scores'], one['bboxes'], strict=True) for one in apart]
    assert_same(together, [*rows[0], *rows[1]])
