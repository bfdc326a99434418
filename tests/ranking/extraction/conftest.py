from types import SimpleNamespace

import pytest
import torch


@pytest.fixture(scope='session')
def scene():
    """Two small images of different sizes, with boxes for every level and across the borders."""
    generator = torch.Generator().manual_seed(0)
    sizes = [(90, 150), (41, 97)]  # Compiled mmcv's deformable layers need 3 cells a side.
    images = [torch.randint(256, (3, *size), generator=generator).byte() for size in sizes]
    batch = torch.full((2, 3, 96, 160), 77, dtype=torch.uint8)
    for padded, image in zip(batch, images, strict=True):
        padded[:, : image.shape[1], : image.shape[2]] = image
    first = [[0, 0, 30, 20], [100.5, 7.2, 160, 96], [5, -40, 150, 110], [-90, -100, 230, 200]]
    second = [[40, 9, 43, 11], [-200, -200, 280, 290], [-200, 3, 400, 50], [2, 2, 90, 40]]
    boxes = [torch.tensor(own, dtype=torch.float32) for own in (first, second)]
    return SimpleNamespace(images=images, boxes=boxes, inputs=(batch, boxes, sizes))
