from types import SimpleNamespace

import pytest

from mmdet_omdet.formats.discovery.scene_names import scenes_of


def scenes(names):
    paths = [f'/video1/{name}.jpg' for name in names.split()]
    return scenes_of([SimpleNamespace(image=path, width=512, height=512) for path in paths])


@pytest.mark.parametrize(
    'names',
    [
        'a_0_0_0_512_512 a_0_410_0_922_512 b_1_0_0_512_512',
        'a_0_0_1024_1024_png.rf.1f a_820_0_1844_1024_png.rf.2e b_0_0_1024_1024_png.rf.3d',
        'P0001__1__0___0 P0001__0.5__824___0 P0002__1__0___0',
        'P0001__1024__0___0 P0001__1024__0___824 P0002__1024__0___0',
        'field_x0_y0 field_x512_y0 wood_x0_y0',
        'field_0_0 field_0_512 wood_0_0',
        'field_tile_1_2 field_tile_3_4 wood_tile_1_2',
        'walk_frame12 walk_frame_13 run_frame12',
        'walk_mp4-12_jpg.rf.1f walk_mp4-90_jpg.rf.2e run_mp4-12_jpg.rf.3d',
        'clip3_0012 clip3_0013 clip4_0012',
        'seq01/img1/001 seq01/img1/002 seq02/img1/001',
        'walk/frame1 walk/frame2 run/frame1',
        'cat cat_aug2 dog',
        'flipped_cat cat dog',
    ],
)
def test_the_first_two_names_tell_one_origin_and_the_third_another(names):
    first, second, third = scenes(names)
    assert first and first == second != third


@pytest.mark.parametrize(
    'names',
    [
        'IMG_0001 IMG_0002',
        'scene_0001 scene_0002',
        'frame_0001 frame_0002',
        'image_crop_1 image_crop_2',
        'cam_10_15_42_47 cam_10_15_43_48',
        '2007_000027 2007_000032',
        '2023_aug_15 2023_aug_16',
        'img_0_1 img_0_2',
        'doorframe1 doorframe2',
        'cats/1 cats/2 dogs/1',
    ],
)
def test_ordinary_names_tell_no_origin(names):
    assert not any(scenes(names))
