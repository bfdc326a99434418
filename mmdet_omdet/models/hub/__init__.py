"""Pre-trained detectors of Hugging Face transformers, run whole as mmdet models."""
