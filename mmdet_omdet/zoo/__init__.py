"""Lists of pre-trained models, and the one way to load each. This file needs no torch."""
