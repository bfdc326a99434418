"""Our parts of mmengine's Runner."""

# Importing mmdet registers these modules, which must not find one of them half imported.
import mmdet  # noqa: F401
