"""Find a config, and point it at the user's data."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmdet_omdet.apis.sizes import copy_size, same_size
from mmdet_omdet.datasets.catalog import catalog
from mmdet_omdet.errors import UserError
from mmdet_omdet.finetuning.fitting import use_mixtures
from mmdet_omdet.progress import note
from mmdet_omdet.shipped import SHIPPED
from mmdet_omdet.zoo.hub_names import hub_source
from mmdet_omdet.zoo.mmdet_files import named_config

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')


def shipped_configs() -> dict[str, Path]:
    """Each shipped config by its name."""
    paths = sorted((SHIPPED / 'configs').rglob('*.py'))
    return {path.stem: path for path in paths if path.parent.name != '_base_'}


def load_config(name: str | Path) -> Config:
    """Run a config file, given by its path, the name of a shipped one, or ``mmdet::...``."""
    path = named_config(str(name)) if '::' in str(name) else Path(name).expanduser()
    if not path.is_file():
        path = _shipped_config(str(name))
    if path.suffix not in ('.py', '.yaml', '.yml', '.json'):
        hint = ' A model is the start of "omdet train CONFIG --from MODEL".'
        raise UserError(f'{path} is not a config, which ends in .py, .yaml or .json.{hint}')
    try:
        return Config.fromfile(path)
    except (SyntaxError, NameError, ImportError) as error:
        raise UserError(f'Cannot read the config {path}: {error}') from error


def _shipped_config(name: str) -> Path:
    """By its name, or by its path in the repository where the user has no such folder."""
    path, shipped = Path(name), shipped_configs()
    if name in shipped:
        return shipped[name]
    if path.parts[:1] == ('configs',) and (SHIPPED / path).is_file() and not path.parent.exists():
        note(f'There is no {name} here, so the shipped config {path.stem} is used.')
        return SHIPPED / path
    if name != path.stem and hub_source(name):
        raise UserError(
            f'There is no config file {name}. A detector of the hub is trained with '
            f'"omdet train pretrained --from {name}".'
        )
    if name != path.stem:
        hint = f' For the shipped one, give its name alone: {path.stem}.' * (path.stem in shipped)
        raise UserError(f'There is no config file {name}.{hint}')
    nearest = difflib.get_close_matches(name, shipped, cutoff=0)
    raise UserError(f'There is no config {name}. Shipped ones like it: {", ".join(nearest)}.')


@contextmanager
def misspelt_keys() -> Iterator[None]:
    """Report a key that a config's class does not take as the user's mistake that it is."""
    try:
        yield
    except TypeError as error:
        if 'unexpected keyword argument' not in str(error):
            raise
        raise UserError(f'{error}. Check its spelling among the keys of the config.') from error


def source_entries(
    paths: Sequence[str | Path],
    weights: Sequence[float] = (),
    images: Sequence[str | Path] = (),
    phrases: Mapping[str, str] | None = None,
) -> list[dict[str, Any]]:
    """Entries for an ``OmDetMixture``, from paths or names of the shipped table."""
    for option, values in (('--weights', weights), ('--images', images)):
        if values and len(values) != len(paths):
            raise UserError(f'Give {option} once for each --data: {len(paths)}, not {len(values)}.')
    entries = []
    for index, path in enumerate(paths):
        location = Path(path).expanduser()
        listed = str(path) in catalog() and not location.exists()
        entry: dict[str, Any] = {'name': str(path)} if listed else {'path': str(location)}
        if weights:
            entry['weight'] = weights[index]
        if images:
            entry['images'] = str(images[index])
        if phrases:
            entry['phrases'] = dict(phrases)
        entries.append(entry)
    return entries


def mixtures(config: Config) -> Iterator[Any]:
    """The configs of the data sets that are ``OmDetMixture``s."""
    for name in LOADERS:
        if config.get(name) and config[name].dataset.type == 'OmDetMixture':
            yield config[name].dataset


def require_mixture(config: Config, role: str, **options: Any) -> None:
    """Refuse those of these options that are set, unless they can change the loader's data."""
    if given := [f'--{name.replace("_", "-")}' for name, value in options.items() if value]:
        use_mixtures(config)
        if config[f'{role}_dataloader'].dataset.type != 'OmDetMixture':
            raise UserError(
                f"For {' and '.join(given)}, the config's data set must be an OmDetMixture, as in "
                'the shipped ones and those that "omdet rank" writes.'
            )


def use_sources(config: Config, **sources: Sequence[dict[str, Any]]) -> None:
    """Replace the data of the 'train', 'val' or 'test' loader."""
    for role, entries in sources.items():
        if loader := config.get(f'{role}_dataloader'):
            require_mixture(config, role, data=entries)
            loader.dataset.sources = list(entries)


def keep_size(config: Config, pipeline: list[dict]) -> None:
    """Resize images as a checkpoint's test ``pipeline`` does, if the config's does otherwise."""
    datasets = list(mixtures(config))
    if datasets and pipeline and not same_size(pipeline, datasets[-1].pipeline):
        for dataset in datasets:
            copy_size(dataset.pipeline, pipeline)
