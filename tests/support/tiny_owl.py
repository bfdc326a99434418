"""Random OWL models of transformers' own classes, saved as the hub stores them."""

import torch
import transformers
from support import layouts

REAL = 'google/owlvit-base-patch32'
WIDTH = 32


def save_owl(folder, family='OwlViT'):
    """Write the model, which takes 96 pixels a side, and return it."""
    sizes = dict(
        hidden_size=WIDTH, intermediate_size=48, num_hidden_layers=2, num_attention_heads=2
    )
    vision = sizes | dict(image_size=96, patch_size=32 if family == 'OwlViT' else 16)
    config = getattr(transformers, f'{family}Config')(
        text_config=sizes, vision_config=vision, projection_dim=WIDTH
    )
    torch.manual_seed(0)
    model = getattr(transformers, f'{family}ForObjectDetection')(config).eval()
    for name, parameter in model.named_parameters():
        if '_head.' in name:
            parameter.data.normal_(std=0.15)
    model.class_head.logit_shift.bias.data.fill_(-3)
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(REAL).save_pretrained(folder)
    layouts.write_file(folder / 'preprocessor_config.json', {})
    return model


def changes_for(folder):
    """The settings that put such a model under omdet_open."""
    return {
        'model.backbone.name': str(folder),
        'model.roi_head.text_encoder.tower': str(folder),
        'model.roi_head.dense_proposals.token_channels': WIDTH,
        'model.roi_head.dense_proposals.scorer_channels': WIDTH,
    }
