"""Files of label names, and of phrases for them."""

from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import tidy
from mmdet_omdet.formats.safe_yaml import read_yaml
from mmdet_omdet.formats.text_files import read_json, read_text

MAX_BYTES = 8 << 20


def read_labels(path: str | Path) -> list[str]:
    """The names in a text file with one on each line. Nothing else separates names."""
    names = [name for line in read_text(path, MAX_BYTES).splitlines() if (name := tidy(line))]
    if not names:
        raise UserError(f'{path} has no labels. Write one on each line.')
    return names


def read_phrases(path: str | Path) -> dict[str, str]:
    """A YAML or JSON map from class names to what the text tower is told instead."""
    is_json = Path(path).suffix.lower() == '.json'
    content = read_json(str(path), dict[str, str]) if is_json else read_yaml(path)
    if not isinstance(content, dict) or not all(isinstance(v, str) and v for v in content.values()):
        raise UserError(
            f'{path} must give each name a phrase, in lines like "RBC: red blood cell".'
        )
    return {tidy(name): tidy(phrase) for name, phrase in content.items()}
