import hashlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import scenes
from support.scenes import frames, scene

from mmdet_omdet.formats import open_data
from mmdet_omdet.formats.discovery import near_duplicates
from mmdet_omdet.formats.discovery.division import held_out_by_name


def held_out(source):
    return {Path(record.image).name for record in source.read_held_out().records}


def assert_kept_together(source, groups, least=0.1, most=0.3):
    held = held_out(source)
    assert all(held.isdisjoint(group) or held.issuperset(group) for group in groups)
    assert least <= len(held) / sum(map(len, groups)) <= most


def anonymous(groups, suffix='jpg'):
    """Names that tell nothing, not even by their order."""
    return [
        {f'{hashlib.md5(bytes([g, i])).hexdigest()}.{suffix}': one for i, one in enumerate(group)}
        for g, group in enumerate(groups)
    ]


def merged(groups):
    return {name: pixels for group in groups for name, pixels in group.items()}


def test_unrelated_photos_with_counting_names_are_divided_as_0_3_0_did(tmp_path):
    source = scenes.write(tmp_path, {f'IMG_{i:04}.jpg': scene(i) for i in range(40)})
    assert {r.image for r in source.read_held_out().records} == held_out_by_name(source.undivided())
    assert sorted(int(name[4:8]) for name in held_out(source)) == [5, 7, 27, 32, 35]
    assert 'duplicates' not in source.read_training().problems[-1]


def test_like_shapes_at_other_places_on_a_plain_ground_are_no_duplicates(tmp_path):
    images = {f'{i}.png': np.full((128, 128, 3), 60, np.uint8) for i in range(16)}
    for i, pixels in enumerate(images.values()):
        pixels[10 + i // 4 * 24 :, 10 + i % 4 * 24 :][:20, :30] = 220
    assert 'duplicates' not in scenes.write(tmp_path, images).read_training().problems[-1]


def test_frames_of_a_clip_stay_together_whatever_their_names(tmp_path):
    groups = anonymous(frames(seed, 5) for seed in range(10))
    source = scenes.write(tmp_path, merged(groups))
    assert_kept_together(source, groups)
    assert 'kept together (50 images; groups: 10)' in source.read_training().problems[-1]


def test_overlapping_tiles_stay_together_whatever_their_names(tmp_path):
    wholes = (scene(seed, 192, 192) for seed in range(10))
    corners = [(x, y) for x in (0, 64) for y in (0, 64)]
    groups = anonymous([one[y : y + 128, x : x + 128] for x, y in corners] for one in wholes)
    assert_kept_together(scenes.write(tmp_path, merged(groups)), groups)


def test_altered_copies_stay_with_their_original(tmp_path):
    def copies(one):
        small = cv2.resize(one, (80, 64), interpolation=cv2.INTER_AREA)
        return one, small, one[:, ::-1], np.rot90(one), one // 2, one[6:-6, 6:-6]

    groups = anonymous(copies(scene(seed)) for seed in range(10))
    assert_kept_together(scenes.write(tmp_path, merged(groups)), groups)


def test_a_numbered_clip_stays_together_across_a_cut(tmp_path):
    clips = (frames(seed, 3) + frames(100 + seed, 3) for seed in range(10))
    groups = [
        {f'{"abcdefghij"[c]}_{i}.jpg': one for i, one in enumerate(clip)}
        for c, clip in enumerate(clips)
    ]
    source = scenes.write(tmp_path, merged(groups))
    assert_kept_together(source, groups)
    assert 'groups: 10' in source.read_training().problems[-1]


@pytest.mark.parametrize(('count', 'share'), [(2, 0.5), (4, 0.25)])
@pytest.mark.parametrize('look_alike', [False, True])
def test_no_scene_of_a_few_sliced_ones_is_on_both_sides(count, share, look_alike, tmp_path):
    groups = [
        {
            f'scene{s}_0_{x}_0_{x + 64}_64.png': scene(0 if look_alike else 1000 * s + x, 64, 64)
            for x in range(0, 200, 40)
        }
        for s in range(count)
    ]
    source = scenes.write(tmp_path, merged(groups))
    assert_kept_together(source, groups, share, share)
    assert 'last by name' not in source.read_training().problems[-1]


def test_of_a_fixed_camera_the_last_run_is_held_out_with_a_word(tmp_path):
    images = {f'{i}.jpg': scene(0) for i in range(30)}
    for i, pixels in enumerate(images.values()):
        pixels[50:70, 3 * i : 3 * i + 20] = 255
    source = scenes.write(tmp_path, images)
    assert held_out(source) == {f'{i}.jpg' for i in range(24, 30)}
    assert 'too alike' in source.read_held_out().problems[-1]


def test_a_fixed_camera_whose_files_are_numbered_class_by_class_trains_on_every_class(tmp_path):
    images = {f'{i}.jpg': scene(0) for i in range(30)}
    for i, pixels in enumerate(images.values()):
        pixels[50:70, 3 * i : 3 * i + 20] = 255
    source = scenes.write(tmp_path, images, class_of=lambda name: int(int(name[:-4]) >= 25))
    assert held_out(source) == {f'{i}.jpg' for i in (*range(20, 25), 29)}


def test_a_second_division_compares_no_images(tmp_path, monkeypatch):
    first = held_out(scenes.write(tmp_path, merged(anonymous(frames(s, 2) for s in range(5)))))
    monkeypatch.delattr(near_duplicates, 'alike_pairs')
    assert held_out(open_data(tmp_path)) == first


def test_a_class_that_one_clip_alone_shows_is_still_trained_on(tmp_path):
    images = {f'{c}_{i}.jpg': one for c in range(3) for i, one in enumerate(frames(c, 10))}
    source = scenes.write(tmp_path, images, class_of=lambda name: name[0])
    assert held_out(source) == {f'{c}_{i}.jpg' for c in range(3) for i in (8, 9)}


def test_two_copies_of_one_picture_can_still_be_divided(tmp_path):
    assert held_out(scenes.write(tmp_path, {'a.jpg': scene(0), 'b.jpg': scene(0)})) == {'b.jpg'}


def test_groups_keep_their_sides_in_another_place_and_format_and_with_more_frames(tmp_path):
    def clips(count, length, suffix):
        return {
            f'clip{c}_{i}.{suffix}': one
            for c in range(count)
            for i, one in enumerate(frames(c, 3)[:length])
        }

    small = held_out(scenes.write(tmp_path / 'video1', clips(25, 2, 'png')))
    large = held_out(scenes.write(tmp_path / 'b', clips(25, 3, 'jpg')))
    first = {name.replace('jpg', 'png') for name in large} & clips(25, 2, 'png').keys()
    assert small == first != set()
