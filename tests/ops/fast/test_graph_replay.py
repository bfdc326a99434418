import pytest
import torch

from mmdet_omdet.ops.fast.graph_replay import CALLS_BEFORE_CAPTURE, MAX_GRAPHS, GraphReplay

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason='no GPU')


def test_results_stay_right_over_more_shapes_than_graphs():
    calls = []
    replay = GraphReplay(lambda x: (calls.append(1) or (x @ x.T).relu().sum(1),))
    inputs = [
        torch.randn(size, 8, device='cuda')
        for size in (*range(1, MAX_GRAPHS + 4), 1)
        for _ in range(20)
    ]
    results = [replay(x)[0] for x in inputs]
    torch.testing.assert_close(results, [(x @ x.T).relu().sum(1) for x in inputs])
    assert len(replay.recordings) == MAX_GRAPHS
    assert len(calls) < len(inputs) / 3


def test_a_function_that_waits_for_the_device_is_not_captured():
    replay = GraphReplay(lambda x: (x[x > 0],))
    for _ in range(CALLS_BEFORE_CAPTURE + 3):
        x = torch.randn(9, device='cuda')
        assert torch.equal(replay(x)[0], x[x > 0])
    assert not replay.recordings
