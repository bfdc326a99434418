"""The mmdet config that fine-tunes a model of the zoo on the target."""
