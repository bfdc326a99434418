"""From an entry of a zoo to its network."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import torch

from mmdet_omdet.errors import UserError
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_models import load_hf_network
from mmdet_omdet.zoo.mmdet_models import load_mmdet_network
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.timm_models import load_timm_network


def load_network(entry: ZooEntry) -> Network:
    """The backbone and neck as their own library builds them, with every weight loaded."""
    load = load_timm_network if entry.timm else load_hf_network if entry.hf else load_mmdet_network
    with quietly():
        network = load(entry)
    network.parts.requires_grad_(False).eval()
    return network


@contextmanager
def quietly() -> Iterator[None]:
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
