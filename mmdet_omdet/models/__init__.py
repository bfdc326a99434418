"""OmDet: detector, head, MDN block, text encoder, matching and loss."""

# Importing mmdet registers these modules, which must not find one of them half imported.
import mmdet  # noqa: F401
