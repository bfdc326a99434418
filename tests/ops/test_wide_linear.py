import torch

from mmdet_omdet.ops.wide_linear import FEWEST_OUTPUTS, wide_linear


def test_it_gives_the_layers_result_and_gradients(monkeypatch):
    monkeypatch.setattr('mmdet_omdet.ops.wide_linear.IS_QUICKER', True)
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(24, FEWEST_OUTPUTS), torch.randn(7, 24, requires_grad=True)
    inputs, given = [rows, *layer.parameters()], torch.randn(7, FEWEST_OUTPUTS)
    expected = layer(rows)
    layer.forward = None
    found = wide_linear(layer, rows)
    torch.testing.assert_close(found, expected)
    ours, theirs = (torch.autograd.grad(result, inputs, given) for result in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)
