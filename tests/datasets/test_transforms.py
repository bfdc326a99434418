import numpy as np
import pytest
from mmdet.structures.bbox import HorizontalBoxes

from mmdet_omdet.datasets.transforms import RandomZoom

HEIGHT, WIDTH = 120, 160


def scene(*boxes, **more):
    """Box i is bright in channel i."""
    image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate(boxes):
        image[y1:y2, x1:x2, channel] = 255
    return dict(
        img=image,
        img_shape=(HEIGHT, WIDTH),
        gt_bboxes=HorizontalBoxes(np.array(boxes, np.float32).reshape(-1, 4)),
        gt_bboxes_labels=np.arange(len(boxes)),
        gt_ignore_flags=np.zeros(len(boxes), bool),
        **more,
    )


def test_boxes_stay_on_their_pixels_and_cut_objects_are_ignored_or_gone():
    np.random.seed(0)
    fates = set()
    for _ in range(60):
        result = RandomZoom(prob=1)(scene((60, 40, 100, 80), (0, 0, 20, 20)))
        assert result['img'].shape == (HEIGHT, WIDTH, 3)
        boxes = result['gt_bboxes'].numpy()
        for label, box in zip(result['gt_bboxes_labels'], boxes, strict=True):
            rows, columns = np.nonzero(result['img'][..., label] > 127)
            if (box[2:] - box[:2]).min() > 2:
                drawn = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
                assert box == pytest.approx(drawn, abs=1)
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        if len(boxes) == 2:  # Whole, the second has a quarter of the first one's area.
            assert result['gt_ignore_flags'].tolist() == [False, areas[1] < areas[0] / 8]
        fates.add(tuple(result['gt_ignore_flags'].tolist()))
    assert fates == {(False, False), (False, True), (False,)}


def test_an_image_without_boxes_is_zoomed_and_one_with_a_caption_is_not():
    np.random.seed(0)
    assert len(RandomZoom(prob=1)(scene())['gt_bboxes']) == 0
    kept = RandomZoom(prob=1)(scene((0, 0, 9, 9), caption='the one in the corner'))
    assert np.array_equal(kept['img'], scene((0, 0, 9, 9))['img'])
