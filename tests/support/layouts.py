"""Tiny copies of each data set's layout, as downloaded, with generated images.

Each function writes into the folder it is given and returns that folder. Every image is
WIDTH x HEIGHT and shows a red rectangle at BOXES[0] and a green one at BOXES[1]; the annotations
give them the first and the second class. File names differ between splits, and so do the pixels.
"""

import json
import zlib

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 96, 64
BOXES = ((8, 10, 40, 34), (52, 24, 88, 56))
COLOURS = ((230, 30, 30), (30, 230, 30))
CLASSES = ('cat', 'dog')
CAPTION = 'A red cat looks at the green dog.'
PHRASES = ('A red cat', 'the green dog')
COUNT = 3
"""Images in each split."""


def picture(seed=''):
    """The RGB picture, on a grey noise that depends on the seed."""
    noise = np.random.default_rng(zlib.crc32(seed.encode())).integers(90, 110, (HEIGHT, WIDTH, 1))
    pixels = noise.repeat(3, 2).astype(np.uint8)
    for (x1, y1, x2, y2), colour in zip(BOXES, COLOURS, strict=True):
        pixels[y1:y2, x1:x2] = colour
    return Image.fromarray(pixels)


def write_image(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or picture(path.name)).save(path, **options)
    return path


def write_file(path, content):
    """Write text as it is, and anything else as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding='utf-8')
    return path


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def stems(split, count=COUNT):
    return [f'{split}_{number:03}' for number in range(count)]


def coco_json(file_names, classes=CLASSES):
    """Classes beyond the second have no boxes; with one class, both boxes are of it."""
    images = [
        dict(id=number, file_name=name, width=WIDTH, height=HEIGHT)
        for number, name in enumerate(file_names)
    ]
    annotations = [
        dict(
            id=2 * image['id'] + i + 1,
            image_id=image['id'],
            category_id=1 + i % len(classes),
            bbox=xywh(box),
            area=xywh(box)[2] * xywh(box)[3],
            iscrowd=0,
        )
        for image in images
        for i, box in enumerate(BOXES)
    ]
    categories = [dict(id=i + 1, name=name) for i, name in enumerate(classes)]
    return dict(images=images, annotations=annotations, categories=categories)


def _write_images(folder, split, count=COUNT):
    return [write_image(folder / f'{stem}.jpg').name for stem in stems(split, count)]


def coco(root, classes=CLASSES, splits=('train2017', 'val2017'), count=COUNT):
    """annotations/instances_SPLIT.json and SPLIT/."""
    for split in splits:
        content = coco_json(_write_images(root / split, split, count), classes)
        write_file(root / 'annotations' / f'instances_{split}.json', content)
    return root


def lvis(root):
    """annotations/lvis_v1_{train,val,minival}.json, with train2017/ and val2017/.

    cat is frequent, dog common and not exhaustive in each first image, and sea_lion_(animal) rare
    and verified absent. As in the real set, val has an image from train2017.
    """
    train = [f'train2017/{name}' for name in _write_images(root / 'train2017', 'train', COUNT + 1)]
    val = [f'val2017/{name}' for name in _write_images(root / 'val2017', 'val', COUNT - 1)]
    for split, names in dict(train=train[:-1], val=val + train[-1:], minival=val).items():
        content = coco_json(names, (*CLASSES, 'sea_lion_(animal)'))
        for image in content['images']:
            image['coco_url'] = f'http://images.cocodataset.org/{image.pop("file_name")}'
            image['neg_category_ids'] = [3]
            image['not_exhaustive_category_ids'] = [2] * (image['id'] == 0)
        for category, frequency in zip(content['categories'], 'fcr', strict=True):
            category.update(frequency=frequency, synset=f'{category["name"]}.n.01')
        write_file(root / 'annotations' / f'lvis_v1_{split}.json', content)
    return root


def objects365(root, version=2):
    """annotations/zhiyuan_objv2_SPLIT.json and SPLIT/patchN/, or v1's objects365_SPLIT.json."""
    for split in ('train', 'val'):
        if version == 1:
            file, names = f'objects365_{split}.json', _write_images(root / split, split)
        else:
            file, names = f'zhiyuan_objv2_{split}.json', []
            for number, stem in enumerate(stems(split)):
                write_image(root / split / f'patch{number}' / f'{stem}.jpg')
                names.append(f'images/v{1 + number % 2}/patch{number}/{stem}.jpg')
        write_file(root / 'annotations' / file, coco_json(names))
    return root


def roboflow(root, classes=CLASSES):
    """One data set of RF100: {train,valid,test}/_annotations.coco.json beside the images."""
    for split in ('train', 'valid', 'test'):
        content = coco_json(_write_images(root / split, split), classes)
        for category in content['categories']:
            category['supercategory'] = 'things'
        content['categories'].insert(0, dict(id=0, name='things', supercategory='none'))
        write_file(root / split / '_annotations.coco.json', content)
    return root


def odinw(root, classes=CLASSES, flat=False):
    """One task of ODinW: Roboflow's export and SPLIT/annotations_without_background.json.

    ``flat`` gives the tasks in an `export` folder: SPLIT_annotations_without_background.json.
    """
    if not flat:
        roboflow(root, classes)
    for split in ('train', 'val' if flat else 'valid', 'test'):
        folder, prefix = (root, f'{split}_') if flat else (root / split, '')
        content = coco_json(_write_images(folder, split), classes)
        write_file(folder / f'{prefix}annotations_without_background.json', content)
        if split == 'train':
            few = coco_json([content['images'][0]['file_name']], classes)
            write_file(folder / 'fewshot_train_shot1_seed3.json', few)
    return root


def soda(root):
    """SSLAD-2D/labeled/annotations/instance_{train,val}.json."""
    labelled = root / 'SSLAD-2D' / 'labeled'
    for split in ('train', 'val'):
        content = coco_json(_write_images(labelled / split, split), ('Car', 'Tram'))
        write_file(labelled / 'annotations' / f'instance_{split}.json', content)
    return root


def voc_xml(file_name, classes=CLASSES, size=(WIDTH, HEIGHT), boxes=BOXES):
    objects = ''.join(
        f'  <object>\n    <name>{name}</name>\n    <difficult>0</difficult>\n    <bndbox>'
        f'<xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin><xmax>{x2 + 1}</xmax><ymax>{y2 + 1}</ymax>'
        '</bndbox>\n  </object>\n'
        for name, (x1, y1, x2, y2) in zip(classes, boxes, strict=False)
    )
    return (
        f'<annotation>\n  <filename>{file_name}</filename>\n'
        f'  <size><width>{size[0]}</width><height>{size[1]}</height></size>\n'
        f'{objects}</annotation>\n'
    )


def voc(root, classes=CLASSES, splits=('train', 'val', 'test'), count=COUNT):
    """Annotations/, JPEGImages/ and ImageSets/Main/, with a trainval list."""
    lists = {split: stems(f'{root.name}_{split}', count) for split in splits}
    for stem in (stem for names in lists.values() for stem in names):
        write_image(root / 'JPEGImages' / f'{stem}.jpg')
        write_file(root / 'Annotations' / f'{stem}.xml', voc_xml(f'{stem}.jpg', classes))
    lists['trainval'] = lists.get('train', []) + lists.get('val', [])
    for split, names in lists.items():
        write_file(root / 'ImageSets' / 'Main' / f'{split}.txt', '\n'.join(names) + '\n')
    return root


def vocdevkit(root):
    """VOCdevkit/VOC2007, and VOCdevkit/VOC2012 without a test split."""
    voc(root / 'VOCdevkit' / 'VOC2007')
    voc(root / 'VOCdevkit' / 'VOC2012', splits=('train', 'val'))
    return root


def yolo_rows():
    return ''.join(
        f'{label} {(x1 + x2) / 2 / WIDTH:.6f} {(y1 + y2) / 2 / HEIGHT:.6f} '
        f'{(x2 - x1) / WIDTH:.6f} {(y2 - y1) / HEIGHT:.6f}\n'
        for label, (x1, y1, x2, y2) in enumerate(BOXES)
    )


def yolo(root, classes=CLASSES, splits=('train', 'val'), folder='{split}/{kind}', count=COUNT):
    """data.yaml with SPLIT/images and SPLIT/labels, or with ``folder='{kind}/{split}'``."""
    lines = [f'names: {json.dumps(list(classes))}']
    for split in splits:
        images, labels = (folder.format(split=split, kind=kind) for kind in ('images', 'labels'))
        lines.append(f'{split}: {images}')
        for stem in stems(split, count):
            write_image(root / images / f'{stem}.jpg')
            write_file(root / labels / f'{stem}.txt', yolo_rows())
    write_file(root / 'data.yaml', '\n'.join(lines) + '\n')
    return root


def dota(root):
    """Roboflow's YOLOv5-OBB: SPLIT/labelTxt and SPLIT/images, with a difficult object each."""
    rows = 'imagesource:GoogleEarth\ngsd:0.1\n'
    for name, (x1, y1, x2, y2) in zip(('big cat', 'dog'), BOXES, strict=True):
        rows += f'{x1 + 5} {y1} {x2} {y1 + 5} {x2 - 5.5} {y2} {x1} {y2 - 5} {name} 0\n'
    rows += '0 50 20 50 20 60 0 60 dog 1\n'
    for split in ('train', 'valid'):
        for name in _write_images(root / split / 'images', split):
            write_file(root / split / 'labelTxt' / name.replace('.jpg', '.txt'), rows)
    write_file(root / 'data.yaml', 'train: train/images\nval: valid/images\nnames: [big cat, dog]')
    return root


def visdrone(root):
    """VisDrone2019-DET-{train,val}: a pedestrian, a car and an ignored region in each image."""
    rows = [
        [*xywh(BOXES[0]), 1, 1, 0, 0],
        [*xywh(BOXES[1]), 1, 4, 0, 1],
        [0, 50, 20, 10, 0, 0, 0, 0],
    ]
    for split in ('train', 'val'):
        folder = root / f'VisDrone2019-DET-{split}'
        for stem in stems(split):
            write_image(folder / 'images' / f'{stem}.jpg')
            text = ''.join(','.join(map(str, row)) + '\n' for row in rows)
            write_file(folder / 'annotations' / f'{stem}.txt', text)
    return root


def crowdhuman(root):
    """annotation_{train,val}.odgt and Images/: two persons and a mask in each image."""
    boxes = [dict(tag='person', fbox=xywh(box), vbox=[0, 0, 1, 1], extra={}) for box in BOXES]
    boxes.append(dict(tag='mask', fbox=[-5, 50, 25, 40], extra=dict(ignore=1)))
    for split in ('train', 'val'):
        ids = [f'273271,{stem}' for stem in stems(split)]
        for id in ids:
            write_image(root / 'Images' / f'{id}.jpg')
        text = ''.join(json.dumps(dict(ID=id, gtboxes=boxes)) + '\n' for id in ids)
        write_file(root / f'annotation_{split}.odgt', text)
    return root


def cityscapes(root):
    """gtFine/ and leftImg8bit/: a person, a car, a crowd of bicycles and a trailer each."""
    ids = np.full((HEIGHT, WIDTH), 7, np.uint16)
    regions = {24000: BOXES[0], 26001: BOXES[1], 33: (0, 50, 20, 60), 30000: (60, 0, 80, 10)}
    for id, (x1, y1, x2, y2) in regions.items():
        ids[y1:y2, x1:x2] = id
    for split, city in dict(train='aachen', val='lindau', test='berlin').items():
        mask = Image.fromarray(ids if split != 'test' else ids * 0)
        for stem in stems(city):
            write_image(root / 'leftImg8bit' / split / city / f'{stem}_leftImg8bit.png')
            write_image(root / 'gtFine' / split / city / f'{stem}_gtFine_instanceIds.png', mask)
            write_file(root / 'gtFine' / split / city / f'{stem}_gtFine_polygons.json', {})
    return root


def deeplesion(root):
    """DL_info.csv and Images_png/: tissue of 40 HU, with lesions of 185 HU (bone, liver)."""
    lines = ['File_name,Bounding_boxes,Coarse_lesion_type,DICOM_windows,Train_Val_Test']
    for split in (1, 2, 3):
        for number in range(COUNT):
            series = f'0000{split}{number}_01_01'
            units = np.full((HEIGHT, WIDTH), 40)
            units[0, :2] = -1000, 2000 + 10 * split + number
            for (x1, y1, x2, y2), type in zip(BOXES, (1, 4), strict=True):
                units[y1:y2, x1:x2] = 185
                box = f'{x1 + 1}, {y1 + 1}, {x2 + 1}, {y2 + 1}'
                type = -1 if split == 1 else type
                lines.append(f'{series}_037.png,"{box}",{type},"-175, 275",{split}')
            image = Image.fromarray((units + 32768).astype(np.uint16))
            write_image(root / 'Images_png' / series / '037.png', image)
    write_file(root / 'DL_info.csv', '\n'.join(lines) + '\n')
    return root


def wider_face(root):
    """wider_face_split/ and WIDER_{train,val}/images/: two faces and an invalid one each."""
    rows = [[*xywh(box), 0, 0, 0, 0, 0, 0] for box in BOXES] + [[0, 50, 9, 9, 2, 0, 0, 1, 0, 0]]
    faces = ''.join(' '.join(map(str, row)) + ' \n' for row in rows)
    for split in ('train', 'val'):
        names = _write_images(root / f'WIDER_{split}' / 'images' / '0--Parade', split)
        text = ''.join(f'0--Parade/{name}\n3\n{faces}' for name in names)
        write_file(root / 'wider_face_split' / f'wider_face_{split}_bbx_gt.txt', text)
    return root


def wider_pedestrian(root):
    """Annotations/SPLIT_{list,bbox,ignore}.txt, with sur_train/, ad_train/ad_01/ and val_data/."""
    train = _write_images(root / 'sur_train', 'sur', COUNT - 1)
    train += _write_images(root / 'ad_train' / 'ad_01', 'ad', 1)
    boxes = ' '.join(str(value) for box in BOXES for value in xywh(box))
    for split, names in dict(train=train, val=_write_images(root / 'val_data', 'val')).items():
        for kind, rest in dict(list='', bbox=boxes, ignore='0 50 20 10').items():
            text = ''.join(f'{name} {rest}\n' for name in names)
            write_file(root / 'Annotations' / f'{split}_{kind}.txt', text)
    return root


def phrasecut(root):
    """refer_{train,val}.json, image_data_split.json and images/. Each first image is COCO's."""
    images = []
    for first, split in ((100, 'train'), (200, 'val')):
        tasks = []
        for id in range(first, first + COUNT):
            write_image(root / 'images' / f'{id}.jpg')
            images.append(dict(image_id=id, coco_id=id if id == first else None, split=split))
            for i, type in ((0, 'name'), (0, 'attribute'), (1, 'attribute')):
                tasks.append(
                    dict(
                        task_id=f'{id}__{len(tasks)}',
                        image_id=id,
                        phrase=PHRASES[i],
                        phrase_structure=dict(name=CLASSES[i], type=type),
                        instance_boxes=[xywh(BOXES[i])],
                    )
                )
        write_file(root / f'refer_{split}.json', tasks)
    write_file(root / 'image_data_split.json', images)
    return root


def mdetr_json(file_names):
    """Two captions for each image. The first phrase has a span per word, the second has one."""
    content = coco_json([name for name in file_names for _ in range(2)], ['object'])
    for image in content['images']:
        image.update(caption=CAPTION, height=str(HEIGHT), width=str(WIDTH), tokens_negative=[])
    for number, annotation in enumerate(content['annotations']):
        annotation['tokens_positive'] = [[19, 32]] if number % 2 else [[0, 1], [2, 5], [6, 9]]
    return content


def flickr30k(root):
    """final_flickr_separateGT_{train,val,test}.json and flickr30k_images/."""
    for split in ('train', 'val', 'test'):
        content = mdetr_json(_write_images(root / 'flickr30k_images', split))
        write_file(root / f'final_flickr_separateGT_{split}.json', content)
    return root


def gqa(root):
    """GoldG's other half: final_mixed_train_no_coco.json and images/."""
    content = mdetr_json(_write_images(root / 'images', 'train'))
    write_file(root / 'final_mixed_train_no_coco.json', content)
    return root


def odvg(root, grounding=True):
    """odvg_train.jsonl and images/: grounding lines, or detection lines with label_map.json."""
    if grounding:
        regions = [dict(bbox=box, phrase=text) for box, text in zip(BOXES, PHRASES, strict=True)]
        labels = dict(grounding=dict(caption=CAPTION, regions=regions))
    else:
        instances = [dict(bbox=box, label=label) for label, box in enumerate(BOXES)]
        labels = dict(detection=dict(instances=instances))
        write_file(root / 'label_map.json', dict(enumerate(CLASSES)))
    lines = [
        json.dumps(dict(filename=name, height=HEIGHT, width=WIDTH, **labels))
        for name in _write_images(root / 'images', 'train')
    ]
    write_file(root / 'odvg_train.jsonl', '\n'.join(lines) + '\n')
    return root
