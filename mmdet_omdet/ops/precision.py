"""Which floating-point type is fastest on a device."""

import os
from contextlib import AbstractContextManager, nullcontext

import torch

from mmdet_omdet.errors import UserError
from mmdet_omdet.ops.fast.switch import is_fast

DTYPES = {'float32': torch.float32, 'bfloat16': torch.bfloat16}


def cpu_has_bfloat16() -> bool:
    """Every AMD CPU with AVX-512 has it, and Intel's recent server CPUs do."""
    # The public oneDNN check also accepts plain AVX-512, whose emulation is slower than float32.
    # Old releases of torch have no exact check.
    exact_check = getattr(torch.cpu, '_is_avx512_bf16_supported', None)
    return exact_check is not None and exact_check()


def fast_dtype(device: torch.device | str) -> torch.dtype:
    """bfloat16 where the hardware multiplies in it, and the fast paths are on, else float32.

    ``OMDET_PRECISION`` overrides both.
    """
    if name := os.environ.get('OMDET_PRECISION'):
        if name not in DTYPES:
            raise UserError(f'OMDET_PRECISION is {name!r}; set it to float32 or bfloat16.')
        return DTYPES[name]
    if not is_fast():
        return torch.float32
    device = torch.device(device)
    if device.type == 'cuda':
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == 'cpu' and cpu_has_bfloat16()
    return torch.bfloat16 if native else torch.float32


def computing_in(
    device: torch.device, dtype: torch.dtype, cache_enabled: bool = True
) -> AbstractContextManager:
    """Autocast to ``dtype``, unless that is float32."""
    if dtype == torch.float32:
        return nullcontext()
    return torch.autocast(device.type, dtype, cache_enabled=cache_enabled)
