"""The untrained model against its start in transformers."""

import numpy as np
import pytest
import torch
import transformers
from matplotlib.cbook import get_sample_data
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from PIL import Image
from support.tiny_omdet import batch, predict, sample
from support.tiny_owl import REAL, changes_for, save_owl

from mmdet_omdet.apis.loading import load_for_inference
from mmdet_omdet.errors import UserError
from mmdet_omdet.zoo.owl import owl_files

pytestmark = pytest.mark.usefixtures('float32')
EVERY_PAIR = {'model.test_cfg.rcnn.nms_threshold': None}


def theirs(start, name, pixels, texts):
    """The start's (n, k) logits and (n, 4) corners for normalised pixels."""
    tokens = transformers.AutoTokenizer.from_pretrained(name)(
        texts, padding='max_length', max_length=16, return_tensors='pt'
    )
    with torch.no_grad():
        output = start(pixel_values=pixels, **tokens)
    return output.logits[0], bbox_cxcywh_to_xyxy(output.pred_boxes[0]) * pixels.shape[2]


def assert_detects_as(start, name, model, inputs):
    pixels = model.data_preprocessor(inputs)['inputs']
    spoken = ['a photo of a navy hat', 'a photo of a human face', 'a photo of the flag']
    logits, boxes = theirs(start, name, pixels, spoken)
    with torch.no_grad():
        found = model.test_step(inputs)[0].pred_instances[:8]
    best, places = logits.flatten().topk(8)
    shift = model.roi_head.dense.logit_shift
    torch.testing.assert_close(found.scores, (best + shift).sigmoid(), atol=2e-3, rtol=0)
    assert found.labels.tolist() == (places % 3).tolist()
    expected = boxes[places // 3].clamp(0, pixels.shape[2])
    torch.testing.assert_close(found.bboxes, expected, atol=0.05, rtol=0)
    return found


NAMES = ['navy_hat', 'HumanFace', 'the-flag']


@pytest.mark.parametrize(
    ('family', 'config'), [('OwlViT', 'omdet_open'), ('Owlv2', 'omdet_open_v2')]
)
def test_untrained_it_detects_as_a_random_start_does(family, config, tmp_path):
    start = save_owl(tmp_path, family)
    model = load_for_inference(config, None, changes_for(tmp_path) | EVERY_PAIR)[0].model
    assert_detects_as(start, tmp_path, model, batch(sample(NAMES, shape=(96, 96))))

    # Identity blocks, and not merely blocks that are not trusted yet.
    model.roi_head.text_encoder.trust[''] = 1.0
    model.train().eval()
    assert_detects_as(start, tmp_path, model, batch(sample(NAMES, shape=(96, 96))))


def test_untrained_it_detects_as_the_real_owl_vit_does():
    photo = Image.open(get_sample_data('grace_hopper.jpg')).resize((768, 768))
    inputs = batch(sample(NAMES, shape=(768, 768)))
    inputs['inputs'] = [torch.from_numpy(np.array(photo)).permute(2, 0, 1).flip(0)]
    model = load_for_inference('omdet_open', None, EVERY_PAIR)[0].model
    start = transformers.OwlViTForObjectDetection.from_pretrained(REAL)
    found = assert_detects_as(start, REAL, model, inputs)
    assert 'HumanFace' in found[found.scores > 0.3].label_names


def test_an_image_gives_the_same_maps_in_any_batch_and_any_number_of_labels_works(tmp_path):
    save_owl(tmp_path)
    model = load_for_inference('omdet_open', None, changes_for(tmp_path))[0].model
    small, large = sample(['a'], shape=(50, 96)), sample(['a'], shape=(96, 96), seed=1)
    alone, together = (
        model.backbone(model.data_preprocessor(batch(*samples))['inputs'])
        for samples in ([small], [small, large])
    )
    for own, padded in zip(alone, together, strict=True):
        torch.testing.assert_close(padded[:1, :, : own.shape[2]], own)
        assert not padded[0, :, own.shape[2] :].any()

    names = [f'thing {number}' for number in range(90)]
    forward, backward = predict(model, sample(names), sample(names[::-1]))
    assert forward.label_names == backward.label_names
    assert len(predict(model, sample(['a cat'], caption='a cat on a bus'))[0]) > 0


def test_another_kind_of_model_is_refused():
    with pytest.raises(UserError, match='neither an OWL-ViT nor an OWLv2'):
        owl_files('microsoft/resnet-50')
