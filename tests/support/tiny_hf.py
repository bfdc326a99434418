"""Very small Hugging Face models of each kind that a zoo takes, from the real config classes."""

import json

import transformers

from mmdet_omdet.zoo.entries import ZooEntry

IMAGENET = {'image_mean': [0.485, 0.456, 0.406], 'image_std': [0.229, 0.224, 0.225]}
TINY = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
TINY_DETR = dict(
    d_model=32,
    encoder_layers=1,
    decoder_layers=2,
    encoder_ffn_dim=8,
    decoder_ffn_dim=8,
    num_queries=4,
)


def hf_folder(folder, model, **preprocessing):
    model.eval().save_pretrained(folder)
    (folder / 'preprocessor_config.json').write_text(json.dumps(IMAGENET | preprocessing))
    return ZooEntry('own', hf=str(folder))


def tiny_resnet():
    return transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_indices=[2, 3, 4]
    )


def detr(family='Detr', **more):
    own = dict(backbone=None, use_timm_backbone=False, use_pretrained_backbone=False)
    config = getattr(transformers, f'{family}Config')(
        backbone_config=tiny_resnet(), **own, **TINY_DETR | more
    )
    return getattr(transformers, f'{family}ForObjectDetection')(config)


def rt_detr(family='RTDetr', **more):
    widths = dict(encoder_in_channels=[8, 16, 16], decoder_in_channels=[32] * 3)
    config = getattr(transformers, f'{family}Config')(
        backbone_config=tiny_resnet(), encoder_hidden_dim=32, **widths, **TINY_DETR | more
    )
    return getattr(transformers, f'{family}ForObjectDetection')(config)


def owlvit():
    vision = dict(TINY, image_size=64)
    config = transformers.OwlViTConfig(text_config=TINY, vision_config=vision, projection_dim=8)
    return transformers.OwlViTForObjectDetection(config)


def swin():
    config = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4)
    return transformers.SwinForImageClassification(config)


def dinov2():
    return transformers.Dinov2Model(transformers.Dinov2Config(**TINY))
