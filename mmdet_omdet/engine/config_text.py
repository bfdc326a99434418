"""A config that is written out at once."""

from pprint import pformat

from mmengine.config import Config

from mmdet_omdet.storage.plain_config import to_plain


class QuickTextConfig(Config):
    """A Runner formats its config three times. mmengine's way, through yapf, takes seconds for
    each long path in it, and leaves quotes in the keys of a dict unescaped."""

    @property
    def pretty_text(self) -> str:
        """The config as Python."""
        entries = to_plain(self._cfg_dict).items()
        return ''.join(f'{key} = {pformat(value, sort_dicts=False)}\n' for key, value in entries)
