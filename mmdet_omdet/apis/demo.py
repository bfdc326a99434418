"""A few minutes of everything: find things by name, rank the hub zoo, and train omdet_nano."""

from collections.abc import Sequence
from pathlib import Path

import cv2
from matplotlib.cbook import get_sample_data

from mmdet_omdet.apis import demo_data
from mmdet_omdet.apis.inferencer import OmDetInferencer
from mmdet_omdet.apis.pictures import draw_detections, save_picture, side_by_side
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import open_data

RANKED_IMAGES = 48
PICTURE_SIDE = 480
SCORE_THRESHOLD = 0.3
# A public-domain portrait that comes with matplotlib, and what to find in it.
PHOTO = 'grace_hopper.jpg'
PHOTO_LABELS = (('hat', 'glasses', 'flag'), ('human face', 'necktie', 'giraffe'))


class Demo:
    """What the demo works on: generated data, or the user's.

    Attributes:
        data: The data sets to train on. The first is also ranked.
        images: The folder of the user's images, if they are kept elsewhere.
        label_lists: Two things to ask of ``example``, an image that is not trained on.
        by_name: An image and two such lists for the model that needs no training.
        size, minutes: Of the images, and of the training.
    """

    def __init__(self, out: Path, own_data: Path | None = None, images: str | None = None) -> None:
        self.label_lists: list[Sequence[str]]
        self.by_name: tuple[Path, Sequence[Sequence[str]]]
        self.images = images
        if any((out / 'train').glob('*.pth')):
            raise UserError(f'{out} holds an earlier demo. Give another --out.')
        if images and own_data is None:
            raise UserError('--images goes with --data.')
        if own_data is None:
            *self.data, self.example = demo_data.write_demo_data(out / 'data')
            self.label_lists = [demo_data.SHAPE_LABELS, demo_data.COLOUR_LABELS]
            self.size, self.minutes = demo_data.SIDE, 1.5
            self.by_name = Path(str(get_sample_data(PHOTO, asfileobj=False))), PHOTO_LABELS
            return
        if out.resolve().is_relative_to(own_data.resolve()):
            raise UserError(f'The results would land inside the data set, in {out}. Give --out.')
        split = open_data(own_data, images).read_held_out()
        record = max(split.records, key=lambda record: len(set(record.labels[~record.ignored])))
        present = [split.classes[label] for label in sorted(set(record.labels[~record.ignored]))]
        self.data, self.example = [own_data], Path(record.image)
        self.label_lists = [names for names in (present[::2], present[1::2]) if names]
        self.by_name = self.example, self.label_lists
        self.size, self.minutes = 320, 3.0


def draw(model: str | Path, image: Path, label_lists: Sequence[Sequence[str]], path: Path) -> None:
    """Draw an image as detected under each label list."""
    inferencer = OmDetInferencer(model)
    pictures = []
    for result in inferencer.stream(inferencer.requests([image] * len(label_lists), label_lists)):
        found = result.sample.pred_instances
        scale = PICTURE_SIDE / max(result.pixels.shape[:2])
        found.bboxes = found.bboxes * scale
        pixels = cv2.resize(result.pixels, None, fx=scale, fy=scale)
        pictures.append(draw_detections(pixels, found, SCORE_THRESHOLD))
    titles = [f'find: {", ".join(labels)}' for labels in label_lists]
    save_picture(side_by_side(pictures, titles), path)
