"""Rewrites that give the results of plain modules sooner; ``rewrites.accelerate`` applies them."""
