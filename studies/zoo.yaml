# The hub zoo, three more backbones, and two detectors that docs/ranking-study.md trains.
format: 1
models:
  - {name: resnet18, timm: resnet18.a1_in1k}
  - {name: resnet18_tv, timm: resnet18.tv_in1k}
  - {name: resnet34, timm: resnet34.a1_in1k}
  - {name: resnet50, timm: resnet50.a1_in1k}
  - {name: mobilenetv3_large, timm: mobilenetv3_large_100.ra_in1k}
  - {name: efficientnet_b0, timm: efficientnet_b0.ra_in1k}
  - {name: convnext_tiny, timm: convnext_tiny.fb_in22k}
  - {name: swin_tiny, hf: microsoft/swin-tiny-patch4-window7-224}
  - {name: dinov2_small, hf: facebook/dinov2-small}
  - {name: detr_r50, hf: facebook/detr-resnet-50}
  - {name: mobilenetv3_tiles, checkpoint: ../work_dirs/detectors/mobilenetv3_large/seed_0/model.pth}
  - {name: resnet18_tiles, checkpoint: ../work_dirs/detectors/resnet18/seed_0/model.pth}
