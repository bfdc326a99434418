"""Average precision per data set by each benchmark's rules, and grounding recall."""

# Importing mmdet registers these modules, which must not find one of them half imported.
import mmdet  # noqa: F401
