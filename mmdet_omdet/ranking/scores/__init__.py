"""Transferability scores of one model, from the features of the target's objects."""
