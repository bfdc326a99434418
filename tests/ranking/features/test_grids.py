import numpy as np
import pytest
import torch

from mmdet_omdet.ranking.features.grids import NarrowGrids, grid_directions

PLACES = 64 + 24 * 25


def values(images, seed):
    """100 channels of very different scales that have 16 causes, and a map of 4 channels."""
    mixing = np.random.default_rng(0).normal(size=(16, 100)) * np.logspace(0, 1, 100)
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(images * PLACES, 16))
    wide = causes @ mixing + 0.01 * rng.normal(size=(len(causes), 100))
    return causes, [np.float32(level) for level in (wide, causes[:, :4], causes[:, :4])]


def test_points_stay_whole_and_grids_keep_what_the_channels_share():
    narrow = NarrowGrids(grid_directions(values(4, seed=1)[1]), torch.device('cpu'))
    causes, maps = values(3, seed=2)
    kept = narrow([*map(torch.from_numpy, maps)])
    assert np.array_equal(kept[0], maps[0].reshape(3, PLACES, -1)[:, :64].reshape(192, -1))
    assert [grid.shape for grid in kept[3:]] == [(72, 25 * 16), (72, 25 * 4), (72, 25 * 4)]
    cells, wanted = kept[3].view(-1, 16).numpy(), causes.reshape(3, PLACES, 16)[:, 64:]
    fitted = cells @ np.linalg.lstsq(cells, wanted.reshape(-1, 16), rcond=None)[0]
    assert fitted == pytest.approx(wanted.reshape(-1, 16), abs=0.01)


def test_another_process_with_other_rounding_keeps_the_same_channels():
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(4 * PLACES, 200)).astype(np.float32)  # No component stands out.
    rounded = flat * rng.normal(1, 1e-4, flat.shape).astype(np.float32)
    first, second = (
        NarrowGrids(grid_directions([own]), torch.device('cpu'))([torch.from_numpy(flat)])[1]
        for own in (flat, rounded)
    )
    torch.testing.assert_close(first, second, atol=0.02, rtol=0)
