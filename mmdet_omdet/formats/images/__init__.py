"""Decoding, checking and drawing images."""
