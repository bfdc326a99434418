"""Supply ``mmcv._ext`` where mmcv was installed without compiled ops."""


def provide_mmcv_ops() -> None:
    """Make ``mmcv._ext`` importable. Imports neither torch nor mmcv."""
