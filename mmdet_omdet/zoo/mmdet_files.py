"""Find the config and the checkpoint of an mmdet entry, without importing mmdet or torch."""

import ast
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.safe_yaml import read_yaml
from mmdet_omdet.storage.download import fetch, is_url
from mmdet_omdet.zoo.entries import ZooEntry


def checkpoint_file(entry: ZooEntry) -> Path:
    """The weights: a file, a download, or the best or else the last ones of a work dir."""
    source = str(entry.checkpoint)
    if not is_url(source) and Path(source).is_dir():
        source = str(_checkpoint_in(Path(source)))
    return fetch(source, entry.sha256, alias=f'{entry.name}.pth')


def config_file(entry: ZooEntry) -> Path | None:
    """The config, or the one in its work dir. ``None`` means that the checkpoint must hold it."""
    if entry.config:
        return named_config(entry.config)
    work_dir = Path(str(entry.checkpoint))
    if is_url(str(entry.checkpoint)) or not work_dir.is_dir() or (work_dir / 'model.pth').exists():
        return None
    configs = sorted(work_dir.glob('*.py'))
    if len(configs) != 1:
        raise UserError(
            f'The work dir {work_dir} holds {len(configs)} configs. Name one as config.'
        )
    return configs[0]


def named_config(name: str) -> Path:
    """The file for a name such as ``mmdet::retinanet/retinanet_r50_fpn_1x_coco.py``."""
    return _locate(name, Path.cwd())


def with_bases(config: Path) -> list[Path]:
    """``config`` and every file that it inherits from, found without running any."""
    files = [config.resolve()]
    for file in files:
        files += [base for base in map(Path.resolve, _bases(file)) if base not in files]
    return files


def _checkpoint_in(work_dir: Path) -> Path:
    if (work_dir / 'model.pth').is_file():
        return work_dir / 'model.pth'
    best = sorted(work_dir.glob('best_*.pth'))
    if len(best) > 1:
        raise UserError(f'{work_dir} holds several best_*.pth files. Name one as checkpoint.')
    if best:
        return best[0]
    pointer = work_dir / 'last_checkpoint'
    if pointer.is_file():
        # It holds the path on the machine that trained.
        name = pointer.read_text(encoding='utf-8').strip().replace('\\', '/').rpartition('/')[2]
        return work_dir / name
    files = list(work_dir.glob('*.pth'))
    if len(files) != 1:
        raise UserError(f'{work_dir} holds {len(files)} .pth files. Name one as checkpoint.')
    return files[0]


def _locate(config: str, folder: Path) -> Path:
    package, is_packaged, name = config.partition('::')
    path = _package_dir(package) / '.mim' / 'configs' / name if is_packaged else folder / config
    if not path.is_file():
        raise UserError(f'The config {config} does not exist (looked for {path}). Check the path.')
    return path


def _package_dir(package: str) -> Path:
    spec = find_spec(package) if package.isidentifier() else None
    if spec is None or not spec.submodule_search_locations:
        raise UserError(f'The config comes from the package {package}, which is not installed.')
    return Path(spec.submodule_search_locations[0])


def _bases(file: Path) -> Iterator[Path]:
    try:
        if file.suffix != '.py':
            yield from _named_bases(read_yaml(file).get('_base_', []), file)
            return
        for node in ast.parse(file.read_bytes(), str(file)).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == '_base_':
                yield from _named_bases(ast.literal_eval(node.value), file)
            elif isinstance(node, ast.With):  # with read_base(): from ... import *
                imports = (line for line in node.body if isinstance(line, ast.ImportFrom))
                yield from (_imported_file(line, file) for line in imports)
    except UserError:
        raise
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise UserError(f'{file} is not a valid config: {error}.') from error


def _named_bases(names: str | list[str], file: Path) -> list[Path]:
    return [_locate(name, file.parent) for name in ([names] if isinstance(names, str) else names)]


def _imported_file(line: ast.ImportFrom, file: Path) -> Path:
    parts = (line.module or '').split('.')
    root = file.parents[line.level - 1] if line.level else _package_dir(parts.pop(0))
    return _locate('/'.join(parts) + '.py', root)
