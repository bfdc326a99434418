"""Keep a file as a small piece of JSON, and make it again.

Text and plain data are kept whole. Of a float tensor only the type, the shape and a range are kept,
and its stand-in is drawn from that range, seeded by its place in the file. The drawing takes only
exactly rounded arithmetic, so every machine gets the same bits, and stored hashes stay true.
"""

import json
import zlib
from collections import OrderedDict
from itertools import accumulate, groupby
from operator import or_
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

RECORDED = Path(__file__).with_name('recorded')
ROOT = '{root}'


def describe_file(path, root):
    if path.suffix == '.pth':
        content = _describe(torch.load(path, weights_only=True))
    elif path.suffix == '.safetensors':
        content = _describe(dict(sorted(safetensors.torch.load_file(path).items())))
    else:
        content = path.read_text(encoding='utf-8')
    return json.loads(json.dumps(content).replace(str(root), ROOT))


def write_files(described, root):
    """Make the files, which are given by their paths under ``root``."""
    described = json.loads(json.dumps(described).replace(ROOT, root.as_posix()))
    for name, content in described.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, encoding='utf-8')
            continue
        if isinstance(twin := content.get('state_dict'), str):  # the file with the same weights
            content = content | dict(state_dict=described[twin]['state_dict'])
        save = torch.save if path.suffix == '.pth' else safetensors.torch.save_file
        save(_restore(content, ''), path)


def read_recorded(name):
    return json.loads((RECORDED / f'{name}.json').read_bytes())


def _describe(value):
    if isinstance(value, torch.Tensor):
        return _describe_tensor(value)
    if isinstance(value, tuple):
        return {'$tuple': [*map(_describe, value)]}
    if isinstance(value, list):
        items = [*map(_describe, value)]
        if len(items) > 20 and all(isinstance(item, dict) for item in items):
            # An optimiser has a group for each parameter, and they hardly differ.
            return {'$changes': [_changes([*alike]) for _, alike in groupby(items, list)]}
        return items
    if not isinstance(value, dict):
        return value
    if value and all(isinstance(key, int) for key in value):
        return {'$numbered': {key: _describe(item) for key, item in value.items()}}
    described = {key: _describe(item) for key, item in value.items()}
    if isinstance(value, OrderedDict):
        versions = {name: own['version'] for name, own in value._metadata.items()}
        described['$versions'] = {name: number for name, number in versions.items() if number != 1}
    return described


def _changes(dicts):
    pairs = zip(dicts, [{}, *dicts], strict=False)
    return [{k: v for k, v in own.items() if last.get(k, ...) != v} for own, last in pairs]


def _describe_tensor(tensor):
    if tensor.dtype == torch.uint8:
        return {'$bytes': tensor.numpy().tobytes().decode()}
    values = tensor.double()
    mean, reach = values.mean(), 3**0.5 * values.std(correction=0)
    low, high = max(mean - reach, values.min()), min(mean + reach, values.max())
    shape = 'x'.join(map(str, tensor.shape)) or '-'
    return f'${str(tensor.dtype).removeprefix("torch.")} {shape} {low:.3g} {high:.3g}'


def _restore(value, place):
    if isinstance(value, str) and value.startswith('$'):
        kind, shape, low, high = value[1:].split()
        shape = [int(side) for side in shape.split('x') if side != '-']
        drawn = np.random.RandomState(zlib.crc32(place.encode())).random_sample(shape)
        return torch.tensor(float(low) + (float(high) - float(low)) * drawn).to(
            getattr(torch, kind)
        )
    if isinstance(value, list):
        return [_restore(item, f'{place}/{index}') for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if '$bytes' in value:
        return torch.tensor([*value['$bytes'].encode()], dtype=torch.uint8)
    own = {k: _restore(item, f'{place}/{k}') for k, item in value.items()}
    if '$tuple' in own:
        return tuple(own['$tuple'])
    if '$numbered' in own:
        return {int(key): item for key, item in own['$numbered'].items()}
    if '$changes' in own:
        return [item for changes in own['$changes'] for item in accumulate(changes, or_)]
    if (versions := own.pop('$versions', None)) is not None:
        own = OrderedDict(own)
        modules = {key.rsplit('.', up)[0] for key in own for up in range(1, key.count('.') + 1)}
        own._metadata = {name: dict(version=versions.get(name, 1)) for name in {'', *modules}}
    return own
