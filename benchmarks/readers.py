"""Time the readers beside mmdet's own data sets, on generated data of COCO's size.

    python benchmarks/readers.py [--scale 0.1] [--formats coco voc yolo] [--repeats 3]

Each run is a new process, timed after its imports. Ours also checks every image, which mmdet
does not; mmdet has no YOLO reader.
"""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from mmdet_omdet.formats import open_data

CLASSES = tuple(f'class {number}' for number in range(80))
WIDTH, HEIGHT = 640, 480
IMAGES = {'coco': 118_287, 'voc': 100_000, 'yolo': 100_000}
BOXES_PER_IMAGE = 860_001 / 118_287


def write_data(root: Path, format: str, count: int) -> None:
    """Boxes at random; the images are links to a few files, to spare the disk."""
    random = np.random.default_rng(0)
    images = root / ('JPEGImages' if format == 'voc' else 'images')
    labels = root / {'coco': 'annotations', 'voc': 'Annotations', 'yolo': 'labels'}[format]
    for folder in (images, labels):
        folder.mkdir(parents=True)
    stems = [f'{number:012}' for number in range(count)]
    objects = []
    for number, stem in enumerate(stems):
        image = images / f'{stem}.jpg'
        if number % 10_000 == 0:
            Image.fromarray(random.integers(0, 255, (HEIGHT, WIDTH, 3), np.uint8)).save(image)
            original = image
        else:
            os.link(original, image)
        rows = random.uniform(4, 230, (random.poisson(BOXES_PER_IMAGE), 4)).round(2).tolist()
        own = [(int(random.integers(len(CLASSES))), row) for row in rows]
        if format == 'voc':
            (labels / f'{stem}.xml').write_text(_voc_xml(stem, own))
        elif format == 'yolo':
            (labels / f'{stem}.txt').write_text(''.join(_yolo_row(*item) for item in own))
        else:
            objects += [(number, *item) for item in own]
    if format == 'coco':
        outline = json.dumps(random.uniform(0, 480, 54).round(2).tolist())
        _write_coco(labels / 'instances_train.json', stems, objects, outline)
    elif format == 'voc':
        (root / 'ImageSets' / 'Main').mkdir(parents=True)
        (root / 'ImageSets' / 'Main' / 'train.txt').write_text('\n'.join(stems))
    else:
        (root / 'data.yaml').write_text(f'train: images\nnames: {json.dumps(CLASSES)}\n')


def _write_coco(path: Path, stems: list[str], objects: list[tuple], outline: str) -> None:
    """Each object has a polygon, which makes the file as large as COCO's."""
    images = [
        dict(id=number, file_name=f'{stem}.jpg', width=WIDTH, height=HEIGHT)
        for number, stem in enumerate(stems)
    ]
    categories = [dict(id=number, name=name) for number, name in enumerate(CLASSES)]
    annotations = ','.join(
        f'{{"segmentation":[{outline}],"area":{box[2] * box[3] / 2},"iscrowd":0,'
        f'"image_id":{image},"bbox":{box},"category_id":{label},"id":{number}}}'
        for number, (image, label, box) in enumerate(objects)
    )
    path.write_text(
        f'{{"images":{json.dumps(images)},"annotations":[{annotations}],'
        f'"categories":{json.dumps(categories)}}}'
    )


def _voc_xml(stem: str, objects: list[tuple]) -> str:
    return (
        f'<annotation>\n\t<folder>VOC</folder>\n\t<filename>{stem}.jpg</filename>\n\t<size>\n'
        f'\t\t<width>{WIDTH}</width>\n\t\t<height>{HEIGHT}</height>\n\t\t<depth>3</depth>\n'
        '\t</size>\n\t<segmented>0</segmented>\n'
        + ''.join(
            f'\t<object>\n\t\t<name>{CLASSES[label]}</name>\n\t\t<pose>Unspecified</pose>\n'
            '\t\t<truncated>0</truncated>\n\t\t<difficult>0</difficult>\n\t\t<bndbox>\n'
            f'\t\t\t<xmin>{x:.0f}</xmin>\n\t\t\t<ymin>{y:.0f}</ymin>\n'
            f'\t\t\t<xmax>{x + w:.0f}</xmax>\n\t\t\t<ymax>{y + h:.0f}</ymax>\n'
            '\t\t</bndbox>\n\t</object>\n'
            for label, (x, y, w, h) in objects
        )
        + '</annotation>\n'
    )


def _yolo_row(label: int, box: list[float]) -> str:
    x, y, w, h = box
    fractions = (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT
    return ' '.join([str(label), *(f'{value:.6f}' for value in fractions)]) + '\n'


def ours(root: Path, format: str) -> Callable[[], int]:
    def load() -> int:
        source = open_data(root)
        return sum(len(record.boxes) for record in source.read('train').records)

    return load


def mmdet(root: Path, format: str) -> Callable[[], int]:
    from mmdet.datasets import CocoDataset, XMLDataset

    options = dict(data_root=str(root), metainfo=dict(classes=CLASSES), lazy_init=True)
    if format == 'coco':
        files = dict(ann_file='annotations/instances_train.json', data_prefix=dict(img='images'))
        dataset = CocoDataset(**files, **options)
    else:
        files = dict(ann_file='ImageSets/Main/train.txt', data_prefix=dict(sub_data_root=''))
        dataset = XMLDataset(**files, **options)
    return lambda: sum(len(item['instances']) for item in dataset.load_data_list())


def _measure(reader: Callable, root: Path, format: str) -> tuple[float, float, int]:
    """Seconds, the megabytes by which peak memory grew, and the number of boxes."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    load = reader(root, format)
    before, start = _peak_megabytes(), time.perf_counter()
    boxes = load()
    return time.perf_counter() - start, _peak_megabytes() - before, boxes


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _in_new_process(function: Callable, *arguments: object) -> tuple:
    with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--scale', type=float, default=1.0, help='share of the full size')
    parser.add_argument('--formats', nargs='+', choices=list(IMAGES), default=list(IMAGES))
    parser.add_argument('--repeats', type=int, default=3)
    parser.add_argument('--keep', type=Path, help='a folder that keeps the data for another run')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for format in args.formats:
            count = round(IMAGES[format] * args.scale)
            root = (args.keep or Path(scratch)) / f'{format}-{count}'
            if not root.exists():
                _in_new_process(write_data, root, format, count)
            # This run fills the file cache for both.
            _, _, boxes = _in_new_process(_measure, ours, root, format)
            print(f'{format}: {count:,} images, {boxes:,} boxes', flush=True)
            medians = {}
            for reader in (ours,) if format == 'yolo' else (ours, mmdet):
                runs = [
                    _in_new_process(_measure, reader, root, format) for _ in range(args.repeats)
                ]
                seconds, megabytes, counts = zip(*runs, strict=True)
                assert set(counts) == {boxes}, f'{reader.__name__} read {counts} boxes'
                medians[reader] = statistics.median(seconds)
                print(f'  {reader.__name__:6}{medians[reader]:7.2f} s{max(megabytes):7.0f} MB')
            if mmdet in medians:
                print(f'  {medians[mmdet] / medians[ours]:.1f} times as fast', flush=True)


if __name__ == '__main__':
    main()
