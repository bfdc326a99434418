"""Scores that rank pre-trained detectors without fine-tuning."""
