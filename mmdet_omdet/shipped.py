"""Where the configs, tools and zoo files that ship with the package lie."""

from pathlib import Path

SHIPPED = Path(__file__).parent / '.mim'
