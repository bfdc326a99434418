"""The mmdet data set over the readers, the mixture, and task sampling."""

# Importing mmdet registers these modules, which must not find one of them half imported.
import mmdet  # noqa: F401
