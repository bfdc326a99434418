"""Importing this module fills mmdet's registries with the modules of this package."""
