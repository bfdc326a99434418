import torch

from mmdet_omdet.models.standardiser import BATCHES, Standardiser


def test_it_standardises_by_the_first_training_batches_and_then_stays_fixed():
    torch.manual_seed(0)
    scales = torch.tensor([300.0, 1.0, 0.0])[:, None, None]
    maps = 5 + scales * torch.randn(BATCHES + 2, 2, 3, 4, 6)
    standardiser = Standardiser(3)
    standardiser.eval()(100 * maps[0])
    for batch in maps:
        result = standardiser.train()(batch)
    spread, mean = torch.std_mean(maps[:BATCHES], (0, 1, 3, 4), correction=0)
    expected = (maps[-1].movedim(1, -1) - mean) / (spread + 0.1 * spread.mean())
    torch.testing.assert_close(result.movedim(1, -1), expected, atol=1e-4, rtol=1e-4)

    loaded = Standardiser(3)
    loaded.load_state_dict(standardiser.state_dict())
    assert torch.equal(loaded.train()(maps[-1]), result)
