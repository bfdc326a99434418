import numpy as np
import pytest

from mmdet_omdet.ranking.scores.laterals import WIDTH, merge_maps


def merged(*maps, blocks=3):
    return merge_maps([lambda m=m: np.array_split(m.astype(np.float32), blocks) for m in maps])


def test_narrow_maps_are_standardised_and_weigh_the_same():
    rng = np.random.default_rng(0)
    fine, coarse = rng.normal(5, [1, 30], (200, 2)), rng.normal(-9, 0.01, (200, 8))
    wanted = [(m - m.mean(0)) / m.std(0) / np.sqrt(2 * m.shape[1]) for m in (fine, coarse)]
    np.testing.assert_allclose(merged(fine, coarse), np.hstack(wanted), atol=0.02)


def test_a_wide_map_keeps_its_leading_components_at_a_fixed_width():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(600, 5)) @ rng.normal(size=(5, 1500)) + rng.normal(size=(600, 1500))
    result = merged(wide, wide[:, :4], wide[:, :4])[:, :-8]
    assert result.shape == (600, WIDTH // 3)
    wanted = np.linalg.svd(wide - wide.mean(0), full_matrices=False)[0][:, :5]
    got = np.linalg.svd(result, full_matrices=False)[0][:, :5]
    assert np.linalg.svd(wanted.T @ got)[1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize('value', [0, 0.1, 3e7])
def test_a_constant_map_gives_zeros(value):
    assert not merged(np.full((70, 1000), value)).any()
