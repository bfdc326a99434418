# The zoo called "hub": small models that download from the Hugging Face hub, 0.6 GB in all.
format: 1
models:
  - name: resnet18
    timm: resnet18.a1_in1k
    scheme: supervised
    source_dataset: ImageNet
    type: backbone
  - name: resnet50
    timm: resnet50.a1_in1k
    scheme: supervised
    source_dataset: ImageNet
    type: backbone
  - name: mobilenetv3_large
    timm: mobilenetv3_large_100.ra_in1k
    scheme: supervised
    source_dataset: ImageNet
    type: backbone
  - name: efficientnet_b0
    timm: efficientnet_b0.ra_in1k
    scheme: supervised
    source_dataset: ImageNet
    type: backbone
  - name: convnext_tiny
    timm: convnext_tiny.fb_in22k
    scheme: supervised
    source_dataset: ImageNet-21k
    type: backbone
  - name: swin_tiny
    hf: microsoft/swin-tiny-patch4-window7-224
    scheme: supervised
    source_dataset: ImageNet
    type: backbone
  - name: detr_r50
    hf: facebook/detr-resnet-50
    scheme: supervised
    source_dataset: COCO
    type: transformer
    source_ap: 42.0
