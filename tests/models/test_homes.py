import pytest
import torch

from mmdet_omdet.models.homes import Homes, look_alike, looks_of

WIDTH = 48
# The rows are two sets, and the columns a label of each, one of both and one of neither.
MEMBERS = torch.tensor([[1, 0, 1, 0], [0, 1, 1, 0]]).bool()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def images(count, place=0.0, axis=0):
    looks = torch.randn(count, WIDTH)
    looks[:, axis] += place
    return looks


def away(homes, looks):
    """For each label, the share of the images that it is kept out of."""
    return homes(looks).float().mean(0).tolist()


@pytest.mark.parametrize('counts', [(128, 128), (128, 30)])
def test_a_label_is_out_of_place_only_in_images_like_the_other_sets(counts):
    homes = Homes.fit([images(counts[0]), images(counts[1], 8)], MEMBERS)
    homes = Homes.from_stored(homes.stored())
    assert away(homes, images(500)) == [0, pytest.approx(1, abs=0.04), 0, 0]
    assert away(homes, images(500, 8)) == [pytest.approx(1, abs=0.04), 0, 0, 0]
    assert homes.bound_rows() == {0, 1}


def test_an_image_like_neither_set_or_between_them_keeps_every_label():
    homes = Homes.fit([images(128), images(128, 20)], MEMBERS)
    for looks in (images(200, 10), images(200, 15, axis=1), images(200, 40)):
        assert not homes(looks).any()


def test_sets_that_overlap_seldom_lose_their_own_labels():
    homes = Homes.fit([images(128), images(128, 3.5)], MEMBERS)
    own, other, *_ = away(homes, images(2000))
    assert own < 0.05
    assert other > 0.5


@pytest.mark.parametrize('counts', [(10, 10), (12, 128), (128, 128)])
def test_parts_of_one_set_are_not_told_apart(counts):
    for _ in range(20):
        assert Homes.fit([images(count) for count in counts], MEMBERS) is None


def test_a_glance_tells_only_sets_that_are_alike():
    assert sum(look_alike([images(32), images(32)]) for _ in range(20)) >= 17
    assert not any(look_alike([images(32), images(32, 3)]) for _ in range(20))
    assert not look_alike([images(32), images(3)])


def test_frames_of_a_few_videos_are_not_memorised():
    sets = [images(10).repeat_interleave(12, 0) + 0.05 * images(120) for _ in range(2)]
    assert Homes.fit(sets, MEMBERS) is None


def test_a_third_set_does_not_separate_two_that_look_alike():
    homes = Homes.fit([images(64), images(64), images(64, 10)], torch.eye(3).bool())
    assert away(homes, images(300)) == [0, 0, pytest.approx(1, abs=0.04)]


def test_the_labels_of_a_set_of_a_few_images_are_at_home_everywhere():
    members = torch.tensor([[1, 0, 0], [0, 1, 0], [1, 0, 1]]).bool()
    homes = Homes.fit([images(64), images(64, 10), images(3, -10)], members)
    assert homes.bound_rows() == {1}
    assert not homes(images(100, 10)).any()


def test_padding_is_no_part_of_a_look():
    level = torch.randn(1, 5, 4, 6)
    looks = looks_of([level], [8], torch.tensor([[17, 32]]))
    torch.testing.assert_close(looks, level[..., :3, :4].mean((2, 3)))
