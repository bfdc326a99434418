import torch

from mmdet_omdet.models import map_memo
from mmdet_omdet.models.map_memo import MapMemo

IMAGES = torch.randn(3, 2, 4, 4)


def counting(seen, factor=2):
    return lambda images: seen.append(len(images)) or [images * factor, images[..., ::2, ::2]]


def test_each_image_runs_once_in_whatever_batch_it_comes():
    memo, seen = MapMemo(), []
    memo.serve('first')
    for chosen in ([0, 1], [2, 0], [1, 1, 2]):
        torch.testing.assert_close(
            memo(counting(seen), IMAGES[chosen]), counting([])(IMAGES[chosen])
        )
    assert seen == [1, 1, 1]


def test_another_network_gets_none_of_the_earlier_maps():
    memo = MapMemo()
    for network, factor in (('first', 2), ('second', 3), (None, 4), (None, 5)):
        memo.serve(network)
        assert torch.equal(memo(counting([], factor), IMAGES)[0], IMAGES * factor)


def test_beyond_its_limit_it_computes_again(monkeypatch):
    monkeypatch.setattr(map_memo, 'MAX_BYTES', IMAGES[:2].nbytes)
    memo, seen = MapMemo(), []
    memo.serve('first')
    for _ in range(2):
        memo(counting(seen), IMAGES)
    assert len(seen) == 3 + 2
