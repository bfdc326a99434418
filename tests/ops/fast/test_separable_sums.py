import torch
from hypothesis import given
from hypothesis import strategies as st

from mmdet_omdet.ops.fast.separable_sums import separable_sums


@given(
    st.integers(0, 99),
    st.integers(1, 5),
    st.sampled_from([0.0, 0.1, 0.9]),
    st.sampled_from([torch.float32, torch.bfloat16]),
)
def test_it_equals_the_dense_sum(seed, count, density, dtype):
    torch.manual_seed(seed)
    maps, images = torch.randn(2, 4, 6, 7).to(dtype), torch.randint(2, (count,))
    rows, columns = (
        torch.randn(shape) * (torch.rand(shape) < density)
        for shape in ((count, 3, 6), (count, 2, 7))
    )
    wanted = torch.einsum('nay,nbx,ncyx->nabc', rows, columns, maps[images].float())
    torch.testing.assert_close(separable_sums(maps, images, rows, columns), wanted)
