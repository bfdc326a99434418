"""From an entry of a zoo to its extractor."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import torch

from mmdet_omdet.errors import UserError
from mmdet_omdet.ops.precision import fast_dtype
from mmdet_omdet.ranking.extraction.acceleration import accelerate
from mmdet_omdet.ranking.extraction.extractor import Extractor
from mmdet_omdet.ranking.extraction.hf_models import load_hf_network
from mmdet_omdet.ranking.extraction.mmdet_models import load_mmdet_network
from mmdet_omdet.ranking.extraction.network import Network
from mmdet_omdet.ranking.extraction.timm_models import load_timm_network
from mmdet_omdet.ranking.zoo import ZooEntry

__all__ = ['Extractor', 'load_extractor', 'load_network']


def load_extractor(
    entry: ZooEntry, device: torch.device | str, dtype: torch.dtype | None = None
) -> Extractor:
    """Fetch, build and speed up a model, or raise ``UserError`` with the reason why not."""
    device = torch.device(device)
    dtype = dtype or fast_dtype(device)
    with _quietly():
        return accelerate(load_network(entry), device, dtype, entry.stride)


def load_network(entry: ZooEntry) -> Network:
    """The backbone and neck as their own library builds them, with every weight loaded."""
    load = load_timm_network if entry.timm else load_hf_network if entry.hf else load_mmdet_network
    with _quietly():
        network = load(entry)
    network.parts.requires_grad_(False).eval()
    return network


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the libraries, and turn whatever a model's code raises into a reason to skip it."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()), torch.random.fork_rng([]):
            warnings.simplefilter('ignore')
            yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in ('timm', 'transformers'):
            reason = f'It needs {error.name}: pip install "mmdet_omdet[hub]"'
        else:
            detail = ' '.join(str(error).split())[:400]
            reason = f'It cannot be built or run ({type(error).__name__}: {detail})'
        raise UserError(reason) from error
    finally:
        logging.disable(level)
