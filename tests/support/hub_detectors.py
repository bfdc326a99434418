"""A tiny random detector of each family, saved with its processor as the hub stores them."""

import json
import string

import torch
import transformers as hf
from support import tiny_hf

CLASSES = ('other', 'red', 'Traffic Light', 'green')
SQUARE, FITTED = dict(height=64, width=64), dict(shortest_edge=64, longest_edge=96)
NAMED = dict(id2label=dict(enumerate(CLASSES)), num_queries=12, dropout=0.0)
TOWER = dict(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
LETTERS = [*'!.,', *string.ascii_lowercase]
CLIP_WORDS = [*LETTERS, *(f'{c}</w>' for c in LETTERS), '<|startoftext|>', '<|endoftext|>']
CLIP_TOWER = dict(TOWER, vocab_size=len(CLIP_WORDS), bos_token_id=58, eos_token_id=59)


def _clip_tokenizer(folder, **options):
    (folder / 'vocab.json').write_text(json.dumps({word: n for n, word in enumerate(CLIP_WORDS)}))
    (folder / 'merges.txt').write_text('#version: 0.2\n')
    return hf.CLIPTokenizerFast.from_pretrained(folder, **options)


def _bert_tokenizer(folder):
    """Grounding DINO knows the marks that end a phrase by their ids."""
    words = [f'[unused{number}]' for number in range(1030)]
    words[0], words[100:104] = '[PAD]', ['[UNK]', '[CLS]', '[SEP]', '[MASK]']
    words[1012], words[1029] = '.?'
    words += [*string.ascii_lowercase, *(f'##{letter}' for letter in string.ascii_lowercase)]
    (folder / 'vocab.txt').write_text('\n'.join(words))
    return hf.BertTokenizerFast.from_pretrained(folder)


def _owl(name, folder):
    config = getattr(hf, f'{name}Config')(
        text_config=dict(CLIP_TOWER, max_position_embeddings=16),
        vision_config=dict(TOWER, image_size=64, patch_size=16),
        projection_dim=32,
    )
    model = getattr(hf, f'{name}ForObjectDetection')(config)
    for layer in (*model.box_head.modules(), *model.class_head.modules()):
        if isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()  # As transformers draws them, every box is the whole image.
    tokenizer = _clip_tokenizer(folder, pad_token='!', model_max_length=16)
    images = getattr(hf, f'{name}ImageProcessor')(size=SQUARE)
    return model, getattr(hf, f'{name}Processor')(images, tokenizer)


def _turbo(folder):
    config = hf.OmDetTurboConfig(
        text_config=dict(CLIP_TOWER, model_type='clip_text_model', hidden_size=16),
        backbone_config=tiny_hf.tiny_resnet(),
        **dict(backbone=None, use_timm_backbone=False, apply_layernorm_after_vision_backbone=False),
        **dict(encoder_in_channels=[8, 16, 16], vision_features_channels=[32] * 3, d_model=32),
        **dict(text_projection_in_dim=16, text_projection_out_dim=16, class_embed_dim=16),
        **dict(task_encoder_hidden_dim=32, encoder_dim_feedforward=32, decoder_dim_feedforward=32),
        **dict(decoder_hidden_dim=32, decoder_num_layers=2, num_queries=12),
    )
    images = hf.DetrImageProcessor(size=SQUARE, do_pad=False)
    processor = hf.OmDetTurboProcessor(images, _clip_tokenizer(folder))
    return hf.OmDetTurboForObjectDetection(config), processor


def _grounding_dino(name, folder):
    config = getattr(hf, f'{name}Config')(
        backbone_config=tiny_hf.tiny_resnet(),
        text_config=dict(TOWER, model_type='bert', vocab_size=1082),
        **tiny_hf.TINY_DETR | dict(num_queries=12, encoder_ffn_dim=32, max_text_len=32),
        num_feature_levels=3,
        dropout=0.0,
        fusion_droppath=0.0,
    )
    images = hf.GroundingDinoImageProcessor(size=FITTED)
    processor = hf.GroundingDinoProcessor(images, _bert_tokenizer(folder))
    return getattr(hf, f'{name}ForObjectDetection')(config), processor


def _windowed(name, backbone, images, **more):
    vit = dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, out_indices=[1, 2])
    config = getattr(hf, f'{name}Config')(
        backbone_config=vit | backbone | dict(patch_size=16, image_size=64),
        **dict(d_model=32, decoder_ffn_dim=32, decoder_layers=2, group_detr=2, c2f_num_blocks=1),
        **NAMED | more,
    )
    return getattr(hf, f'{name}ForObjectDetection')(config), getattr(hf, images)(size=SQUARE)


def _yolos(_):
    config = hf.YolosConfig(**TOWER, **NAMED, image_size=[64, 96], num_detection_tokens=12)
    return hf.YolosForObjectDetection(config), hf.YolosImageProcessor(size=FITTED)


def _real_time(name):
    return tiny_hf.rt_detr(name, **NAMED, num_denoising=10), hf.RTDetrImageProcessor(size=SQUARE)


def _detr(name, **more):
    return tiny_hf.detr(name, **NAMED, **more), getattr(hf, f'{name}ImageProcessor')(size=FITTED)


WORD_FAMILIES = {
    'owlvit': lambda folder: _owl('OwlViT', folder),
    'owlv2': lambda folder: _owl('Owlv2', folder),
    'omdet-turbo': _turbo,
    'grounding-dino': lambda folder: _grounding_dino('GroundingDino', folder),
    'mm-grounding-dino': lambda folder: _grounding_dino('MMGroundingDino', folder),
}
FIXED_FAMILIES = {
    'detr': lambda _: _detr('Detr'),
    'deformable_detr': lambda _: _detr('DeformableDetr', num_feature_levels=3),
    'yolos': _yolos,
    'rt_detr': lambda _: _real_time('RTDetr'),
    'rt_detr_v2': lambda _: _real_time('RTDetrV2'),
    'd_fine': lambda _: _real_time('DFine'),
    'lw_detr': lambda _: _windowed(
        'LwDetr',
        dict(model_type='lw_detr_vit', num_windows=4, window_block_indices=[0]),
        'DeformableDetrImageProcessor',
        projector_scale_factors=[1.0],
    ),
    'rf_detr': lambda _: _windowed(
        'RfDetr', dict(model_type='rf_detr_dinov2', num_windows=2), 'RfDetrImageProcessor'
    ),
}
FAMILIES = {k: v for k, v in (WORD_FAMILIES | FIXED_FAMILIES).items() if k in hf.CONFIG_MAPPING}


def save_detector(family, folder):
    """Returns the model and its processor."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model, processor = FAMILIES[family](folder)
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d):  # Or the image would hardly reach the head.
                torch.nn.init.kaiming_normal_(layer.weight)
        for name, weight in model.named_parameters():
            # Many layers start at zero, and all queries nearly alike.
            weight += (1 if 'query_position_embeddings' in name else 0.01) * torch.randn_like(
                weight
            )
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor
