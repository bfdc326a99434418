"""Where the configs, tools and zoo files that ship with the package lie."""

from pathlib import Path
from types import ModuleType

SHIPPED = Path(__file__).parent / '.mim'


def is_ready_model(name: str | Path) -> bool:
    """Whether this names a shipped config that detects without training, and no file."""
    return str(name) in ('omdet_open', 'omdet_open_v2') and not Path(name).exists()


PREFIX = 'mmdet_omdet::'


def let_configs_inherit(mmengine: ModuleType) -> None:
    """Make ``_base_ = 'mmdet_omdet::omdet_nano.py'`` find a shipped config.

    mmengine's own ``::`` takes only the packages of a fixed table and paths with a folder, needs
    pkg_resources, and would look for our modules in a scope of that name.
    """
    find = mmengine.Config._get_cfg_path

    def find_base(base: str, filename: str) -> tuple[str, str | None]:
        if base.startswith(PREFIX):
            return str(SHIPPED / 'configs' / base.removeprefix(PREFIX)), None
        return find(base, filename)

    mmengine.Config._get_cfg_path = staticmethod(find_base)
