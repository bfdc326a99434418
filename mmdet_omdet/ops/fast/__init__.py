"""Rewrites that give the results of plain modules sooner."""
