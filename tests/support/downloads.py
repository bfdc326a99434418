"""The public data sets of ``layouts`` with every other kind of file that their folders hold.

That is what the archives unpack, and what the usual toolkits then write beside it.
"""

import json
import shutil

from PIL import Image
from support import layouts
from support.layouts import BOXES, HEIGHT, WIDTH, coco_json, stems, write_file, write_image

VOC_CLASSES = ('person', 'train')
_PART = (
    '<part><name>head</name><bndbox><xmin>10</xmin><ymin>12</ymin><xmax>20</xmax><ymax>20</ymax>'
    '</bndbox></part>'
)
_ACTION = '<actions><jumping>1</jumping><other>0</other></actions><point><x>20</x><y>20</y></point>'


def _others(root, *names):
    """Files whose content does not matter."""
    for name in names:
        if name.endswith('.png'):
            write_image(root / name, Image.new('P', (WIDTH, HEIGHT)))
        elif name.endswith('.jpg'):
            write_image(root / name)
        else:
            write_file(root / name, 'See the paper for the terms of use.\n')
    return root


def _lines(path, lines):
    write_file(path, ''.join(f'{line}\n' for line in lines))


def voc_year(root, year):
    """VOCdevkit with one year's archives and the development kit."""
    kit, name = root / 'VOCdevkit', f'VOC{year}'
    splits = ('train', 'val', 'test') if year == 2007 else ('train', 'val')
    home = layouts.voc(kit / name, VOC_CLASSES, splits)
    sets = home / 'ImageSets'
    for split in (*splits, 'trainval'):
        ids = (sets / 'Main' / f'{split}.txt').read_text().split()
        for label in VOC_CLASSES:
            flagged = (f'{id} {i % 3 - 1:2}' for i, id in enumerate(ids))
            _lines(sets / 'Main' / f'{label}_{split}.txt', flagged)
        _lines(sets / 'Segmentation' / f'{split}.txt', ids[:1])
        _lines(sets / 'Layout' / f'{split}.txt', [ids[0] + '  1' * (year == 2012)])
        _others(home, f'SegmentationClass/{ids[0]}.png', f'SegmentationObject/{ids[0]}.png')
        xml = layouts.voc_xml(f'{ids[0]}.jpg', VOC_CLASSES)
        owner = '<owner><flickrid>?</flickrid><name>?</name></owner><segmented>1</segmented>'
        xml = xml.replace('<bndbox>', _PART + '<bndbox>', 1).replace('<size>', owner + '<size>')
        write_file(home / 'Annotations' / f'{ids[0]}.xml', xml)
    if year == 2012:
        _voc2012_without_detection_labels(home)
    rows = [f'{id} 0.702732 9.0 11.0 41.0 35.0' for id in ids]
    _lines(kit / 'results' / name / 'Main' / 'comp3_det_val_train.txt', rows)
    _lines(kit / 'results' / name / 'Main' / 'comp1_cls_val_train.txt', [f'{ids[0]} 0.5'])
    _others(kit, 'VOCcode/VOCinit.m', 'example_detector.m', 'devkit_doc.pdf')
    _others(kit, f'local/{name}/dummy', f'results/{name}/Layout/dummy', 'annotations_cache/a.pkl')
    return root


def _voc2012_without_detection_labels(home):
    """The images of the action task, which have only persons, and those of the test archive."""
    for split in ('train', 'test'):
        id = f'2012_action_{split}'
        xml = layouts.voc_xml(f'{id}.jpg', ['person']).replace('<bndbox>', _ACTION + '<bndbox>')
        boxless = f'<object><name>person</name>{_ACTION}</object></annotation>'
        write_file(home / 'Annotations' / f'{id}.xml', xml.replace('</annotation>', boxless))
        _lines(home / 'ImageSets' / 'Action' / f'{split}.txt', [id])
        _lines(home / 'ImageSets' / 'Action' / f'jumping_{split}.txt', [f'{id}  1  1'])
        _others(home, f'JPEGImages/{id}.jpg')
    withheld = stems('2008_withheld', 5)
    _others(home, *(f'JPEGImages/{id}.jpg' for id in withheld))
    _lines(home / 'ImageSets' / 'Main' / 'test.txt', [*withheld, '2012_action_test'])


def voc(root):
    return voc_year(voc_year(root, 2007), 2012)


def cityscapes(root):
    """With gtCoarse, and the COCO files that MMDetection's converter writes."""
    layouts.cityscapes(root)
    for mask in list(root.glob('gtFine/*/*/*_instanceIds.png')):
        start = str(mask.relative_to(root)).removesuffix('instanceIds.png')
        _others(root, *(f'{start}{kind}.png' for kind in ('color', 'labelIds', 'labelTrainIds')))
        objects = [dict(label='car', polygon=[[52, 24], [88, 24], [88, 56]])]
        polygons = dict(imgHeight=HEIGHT, imgWidth=WIDTH, objects=objects)
        write_file(root / f'{start}polygons.json', polygons)
    for split in ('train', 'val', 'test'):
        folder = root / 'leftImg8bit' / split
        content = coco_json([str(path.relative_to(folder)) for path in folder.glob('*/*')])
        write_file(root / 'annotations' / f'instancesonly_filtered_gtFine_{split}.json', content)
    extra = 'train_extra/erlangen/erlangen_000'
    _others(root, f'gtCoarse/{extra}_gtCoarse_instanceIds.png', 'README', 'license.txt')
    return _others(root, f'leftImg8bit/{extra}_leftImg8bit.png')


def soda(root):
    """With the test archive, which lists images but no boxes, and the unlabelled images."""
    home = layouts.soda(root) / 'SSLAD-2D'
    content = coco_json(['test_000.jpg'], ('Car', 'Tram'))
    del content['annotations']
    write_file(home / 'labeled' / 'annotations' / 'instance_test.json', content)
    write_file(home / 'unlabeled' / 'annotations' / 'instance_unlabel_0.json', content)
    _others(home, 'labeled/test/test_000.jpg', 'unlabeled/image_0/a.jpg')
    return root


def crowdhuman(root):
    """With the test images, and the sizes and COCO files that MMDetection writes."""
    layouts.crowdhuman(root)
    for split in ('train', 'val'):
        ids = [f'273271,{stem}' for stem in stems(split)]
        write_file(root / f'id_hw_{split}.json', dict.fromkeys(ids, (HEIGHT, WIDTH)))
        content = coco_json([f'{id}.jpg' for id in ids], ['pedestrian'])
        write_file(root / 'annotations' / f'crowdhuman_{split}.json', content)
    return _others(root, 'images_test/273271,test.jpg', 'CrowdHuman_train01.zip')


def visdrone(root):
    """With both test archives, and the labels that Ultralytics converts."""
    layouts.visdrone(root)
    shutil.copytree(root / 'VisDrone2019-DET-val', root / 'VisDrone2019-DET-test-dev')
    for file in list(root.glob('*/annotations/*.txt')):
        write_file(file.parents[1] / 'labels' / file.name, layouts.yolo_rows())
    _others(root, 'VisDrone2019-DET-test-challenge/images/a.jpg', 'VisDrone2019-DET-train.zip')
    return _others(root, 'VisDrone2019-DET-train/labels.cache')


def deeplesion(root):
    """With all columns, the slices around each key slice, and the key slices with boxes drawn."""
    table = layouts.deeplesion(root) / 'DL_info.csv'
    header, *rows = table.read_text().splitlines()
    header += (
        ',Patient_index,Study_index,Series_ID,Key_slice_index,Measurement_coordinates,'
        'Lesion_diameters_Pixel_,Normalized_lesion_location,Possibly_noisy,Slice_range,'
        'Spacing_mm_px_,Image_size,Patient_gender,Patient_age'
    )
    rest = ',1,1,1,37,"9, 11, 41, 35, 9, 35, 41, 11","40, 40",".4, .5, .3",0,"36, 38",".5, .5, 5"'
    _lines(table, [header, *(f'{row}{rest},"96, 64",F,NaN' for row in rows)])
    for series in [folder.name for folder in root.glob('Images_png/*')]:
        _others(root, f'Images_png/{series}/036.png', f'Key_slices/{series}_037.png')
    write_file(root / 'MD5_checksums.txt', f'{"12e4" * 8}  Images_png_01.zip\n')
    return _others(root, 'readme.pdf', 'DL_save_nifti.py', 'batch_download_zips.py')


def coco(root):
    """With the files of the other tasks, the test images, and the labels of LVIS."""
    annotations = layouts.coco(root) / 'annotations'
    for split in ('train2017', 'val2017'):
        names = [f'{stem}.jpg' for stem in stems(split)]
        content = coco_json(names, ['other'])
        for task in ('person_keypoints', 'stuff'):
            write_file(annotations / f'{task}_{split}.json', content)
        write_file(annotations / 'deprecated-challenge2017' / f'stuff_{split}.json', content)
        write_file(annotations / f'lvis_v1_{split[:-4]}.json', content)
        content['annotations'] = [dict(image_id=0, file_name='a.png', segments_info=[])]
        write_file(annotations / f'panoptic_{split}.json', content)
        content['annotations'] = [dict(id=1, image_id=0, caption=layouts.CAPTION)]
        write_file(annotations / f'captions_{split}.json', content)
        for folder in (f'panoptic_{split}', f'stuff_{split}_pixelmaps'):
            _others(annotations / folder, names[0].replace('jpg', 'png'))
    for split in ('test2017', 'test-dev2017', 'unlabeled2017'):
        write_file(annotations / f'image_info_{split}.json', dict(images=content['images']))
    write_file(annotations / 'deprecated-challenge2017' / 'train-ids.txt', '9\n25\n')
    return _others(root, 'test2017/a.jpg', 'unlabeled2017/b.jpg')


def lvis(root):
    """With the lists of test images, and the copies that GLIP and MMDetection make."""
    annotations = layouts.lvis(root) / 'annotations'
    content = json.loads((annotations / 'lvis_v1_val.json').read_text())
    for name in ('lvis_od_val', 'lvis_v1_minival_inserted_image_name'):
        write_file(annotations / f'{name}.json', content)
    for name in ('test_dev', 'test_challenge'):
        write_file(annotations / f'lvis_v1_image_info_{name}.json', {**content, 'annotations': []})
    return root


def objects365(root):
    """Version 2 as its server has it, with MMDetection's corrected and converted copies."""
    for split in ('train', 'val'):
        names = [f'images/v{1 + i % 2}/patch{i}/{stem}.jpg' for i, stem in enumerate(stems(split))]
        _others(root / split, *names, 'patch0.tar.gz')
        write_file(root / split / f'zhiyuan_objv2_{split}.json', coco_json(names))
    write_file(root / 'train' / 'zhiyuan_objv2_train_fixname.json', coco_json(names))
    line = dict(filename=names[0], detection=dict(instances=[dict(bbox=BOXES[0], category='cat')]))
    write_file(root / 'train' / 'zhiyuan_objv2_train_od.json', json.dumps(line) + '\n')
    write_file(root / 'val' / 'sample_2020.json', coco_json(names)['annotations'])
    return _others(root, 'test/patch0/a.jpg', 'license.txt')


def odinw(root):
    """With the small validation split that the larger tasks have."""
    shutil.copytree(layouts.odinw(root) / 'valid', root / 'mini_val')
    return _others(root, 'README.dataset.txt', 'README.roboflow.txt')


def odinw_flat(root):
    """An `export` folder, which keeps the whole export beside the splits that were cut from it."""
    content = coco_json([path.name for path in layouts.odinw(root, flat=True).glob('*.jpg')])
    for name in ('_annotations.coco', 'annotations_without_background'):
        write_file(root / f'{name}.json', content)
    return root


def wider_face(root):
    """With the test images, the MATLAB files, and the evaluation kit with a method's results."""
    lists = layouts.wider_face(root) / 'wider_face_split'
    _lines(lists / 'wider_face_test_filelist.txt', ['0--Parade/test_000.jpg'])
    _others(lists, 'readme.txt', 'wider_face_train.mat', 'wider_face_test.mat')
    _lines(root / 'eval_tools/pred/0--Parade/val_000.txt', ['val_000', 1, '8 10 32 24 0.9'])
    return _others(root, 'WIDER_test/images/0--Parade/test_000.jpg', 'eval_tools/wider_eval.m')


def phrasecut(root):
    """With the small validation split, the inputs without answers, and the scene graphs."""
    shutil.copy(layouts.phrasecut(root) / 'refer_val.json', root / 'refer_miniv.json')
    for split in ('train', 'val', 'test', 'miniv'):
        task = dict(task_id='1__1', image_id=1, phrase='cat', phrase_structure=dict(name='cat'))
        write_file(root / f'refer_input_{split}.json', [task])
    write_file(root / 'name_att_rel_count.json', dict(cat=[['cat', 3]], att=[], rel=[]))
    write_file(root / 'scene_graphs_train.json', [dict(image_id=1, objects=[], relationships=[])])
    return root


def _as_odvg(root, name):
    """What MMDetection's converter of GoldG writes beside the file."""
    regions = [dict(bbox=BOXES[0], phrase=layouts.PHRASES[0])]
    line = dict(filename='train_000.jpg', grounding=dict(caption=layouts.CAPTION, regions=regions))
    write_file(root / f'{name}_vg.json', json.dumps(line) + '\n')
    return root


def flickr30k(root):
    """With the captions that come with the images."""
    layouts.flickr30k(root)
    write_file(root / 'results.csv', 'image_name| comment_number| comment\na.jpg| 0| A cat .\n')
    _others(root, 'results_20130124.token', 'flickr30k_images/readme.txt')
    return _as_odvg(root, 'final_flickr_separateGT_train')


def gqa(root):
    return _as_odvg(layouts.gqa(root), 'final_mixed_train_no_coco')
