"""Recognise another library's module, whose subclasses may compute something else."""


def is_one_of(module: object, package: str, *names: str) -> bool:
    """Whether ``module`` is of one of these very classes, without importing their slow package."""
    return type(module).__name__ in names and type(module).__module__.startswith(f'{package}.')


def is_mmdet_resnet(module: object) -> bool:
    """A stem, and then the stages that ``res_layers`` names."""
    return is_one_of(module, 'mmdet', 'ResNet', 'ResNetV1d', 'ResNeXt', 'RegNet')
