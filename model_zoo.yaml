# The default zoo: the 33 detectors of Table 1 in the Det-LogME paper. docs/zoo.md has the format.
# source_ap is the box AP that mmdet's model index gives on source_dataset.
# Models that freeze the same stem stand together, because those ranked together run it once.
format: 1
models:
  # ResNet-50
  - name: faster_rcnn_r50
    config: mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/faster_rcnn_r50_fpn_1x_coco/faster_rcnn_r50_fpn_1x_coco_20200130-047c8118.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 37.4
  - name: cascade_rcnn_r50
    config: mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/cascade_rcnn/cascade_rcnn_r50_fpn_1x_coco/cascade_rcnn_r50_fpn_1x_coco_20200316-3dc56deb.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 40.3
  - name: dynamic_rcnn_r50
    config: mmdet::dynamic_rcnn/dynamic-rcnn_r50_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/dynamic_rcnn/dynamic_rcnn_r50_fpn_1x/dynamic_rcnn_r50_fpn_1x-62a3f276.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 38.9
  - name: dcn_r50
    config: mmdet::dcn/faster-rcnn_r50-dconv-c3-c5_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/dcn/faster_rcnn_r50_fpn_dconv_c3-c5_1x_coco/faster_rcnn_r50_fpn_dconv_c3-c5_1x_coco_20200130-d68aed1e.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 41.3
  - name: retinanet_r50
    config: mmdet::retinanet/retinanet_r50_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/retinanet/retinanet_r50_fpn_1x_coco/retinanet_r50_fpn_1x_coco_20200130-c2398f9e.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 36.5
  - name: sparse_rcnn_r50
    config: mmdet::sparse_rcnn/sparse-rcnn_r50_fpn_ms-480-800-3x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/sparse_rcnn/sparse_rcnn_r50_fpn_mstrain_480-800_3x_coco/sparse_rcnn_r50_fpn_mstrain_480-800_3x_coco_20201218_154234-7bc5c054.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 42.8
  - name: deformable_detr_r50
    config: mmdet::deformable_detr/deformable-detr_r50_16xb2-50e_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v3.0/deformable_detr/deformable-detr_r50_16xb2-50e_coco/deformable-detr_r50_16xb2-50e_coco_20221029_210934-6bc7d21b.pth
    scheme: supervised
    source_dataset: COCO
    type: transformer
    source_ap: 44.3
  - name: faster_rcnn_r50_openimages
    config: mmdet::openimages/faster-rcnn_r50_fpn_32xb2-1x_openimages.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/openimages/faster_rcnn_r50_fpn_32x2_1x_openimages/faster_rcnn_r50_fpn_32x2_1x_openimages_20211130_231159-e87ab7ce.pth
    scheme: supervised
    source_dataset: Open Images
    type: two-stage
    source_ap: 51.6
  - name: retinanet_r50_openimages
    config: mmdet::openimages/retinanet_r50_fpn_32xb2-1x_openimages.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/openimages/retinanet_r50_fpn_32x2_1x_openimages/retinanet_r50_fpn_32x2_1x_openimages_20211223_071954-d2ae5462.pth
    scheme: supervised
    source_dataset: Open Images
    type: single-stage
    source_ap: 61.5

  # ResNet-101
  - name: faster_rcnn_r101
    config: mmdet::faster_rcnn/faster-rcnn_r101_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/faster_rcnn_r101_fpn_1x_coco/faster_rcnn_r101_fpn_1x_coco_20200130-f513f705.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 39.4
  - name: cascade_rcnn_r101
    config: mmdet::cascade_rcnn/cascade-rcnn_r101_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/cascade_rcnn/cascade_rcnn_r101_fpn_1x_coco/cascade_rcnn_r101_fpn_1x_coco_20200317-0b6a2fbf.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 42.0
  - name: dcn_r101
    config: mmdet::dcn/faster-rcnn_r101-dconv-c3-c5_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/dcn/faster_rcnn_r101_fpn_dconv_c3-c5_1x_coco/faster_rcnn_r101_fpn_dconv_c3-c5_1x_coco_20200203-1377f13d.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 42.7
  - name: retinanet_r101
    config: mmdet::retinanet/retinanet_r101_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/retinanet/retinanet_r101_fpn_1x_coco/retinanet_r101_fpn_1x_coco_20200130-7a93545f.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 38.5
  - name: sparse_rcnn_r101
    config: mmdet::sparse_rcnn/sparse-rcnn_r101_fpn_ms-480-800-3x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/sparse_rcnn/sparse_rcnn_r101_fpn_mstrain_480-800_3x_coco/sparse_rcnn_r101_fpn_mstrain_480-800_3x_coco_20201223_121552-6c46c9d6.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 44.2

  # ResNeXt-101 32x4d
  - name: faster_rcnn_x101-32x4d
    config: mmdet::faster_rcnn/faster-rcnn_x101-32x4d_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/faster_rcnn_x101_32x4d_fpn_1x_coco/faster_rcnn_x101_32x4d_fpn_1x_coco_20200203-cff10310.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 41.2
  - name: cascade_rcnn_x101-32x4d
    config: mmdet::cascade_rcnn/cascade-rcnn_x101-32x4d_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/cascade_rcnn/cascade_rcnn_x101_32x4d_fpn_1x_coco/cascade_rcnn_x101_32x4d_fpn_1x_coco_20200316-95c2deb6.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 43.7
  - name: dcn_x101-32x4d
    config: mmdet::dcn/faster-rcnn_x101-32x4d-dconv-c3-c5_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/dcn/faster_rcnn_x101_32x4d_fpn_dconv_c3-c5_1x_coco/faster_rcnn_x101_32x4d_fpn_dconv_c3-c5_1x_coco_20200203-4f85c69c.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 44.5
  - name: retinanet_x101-32x4d
    config: mmdet::retinanet/retinanet_x101-32x4d_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/retinanet/retinanet_x101_32x4d_fpn_1x_coco/retinanet_x101_32x4d_fpn_1x_coco_20200130-5c8b7ec4.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 39.9

  # ResNeXt-101 64x4d
  - name: faster_rcnn_x101-64x4d
    config: mmdet::faster_rcnn/faster-rcnn_x101-64x4d_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/faster_rcnn_x101_64x4d_fpn_1x_coco/faster_rcnn_x101_64x4d_fpn_1x_coco_20200204-833ee192.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 42.1
  - name: cascade_rcnn_x101-64x4d
    config: mmdet::cascade_rcnn/cascade-rcnn_x101-64x4d_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/cascade_rcnn/cascade_rcnn_x101_64x4d_fpn_1x_coco/cascade_rcnn_x101_64x4d_fpn_1x_coco_20200515_075702-43ce6a30.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 44.7
  - name: retinanet_x101-64x4d
    config: mmdet::retinanet/retinanet_x101-64x4d_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/retinanet/retinanet_x101_64x4d_fpn_1x_coco/retinanet_x101_64x4d_fpn_1x_coco_20200130-366f5af1.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 41.0

  # Other backbones
  - name: fcos_r50
    config: mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/fcos/fcos_r50_caffe_fpn_gn-head_1x_coco/fcos_r50_caffe_fpn_gn-head_1x_coco-821213aa.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 36.6
  - name: fcos_r101
    config: mmdet::fcos/fcos_r101-caffe_fpn_gn-head-1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/fcos/fcos_r101_caffe_fpn_gn-head_1x_coco/fcos_r101_caffe_fpn_gn-head_1x_coco-0e37b982.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 39.1
  - name: retinanet_r18
    config: mmdet::retinanet/retinanet_r18_fpn_1x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/retinanet/retinanet_r18_fpn_1x_coco/retinanet_r18_fpn_1x_coco_20220407_171055-614fd399.pth
    scheme: supervised
    source_dataset: COCO
    type: single-stage
    source_ap: 31.7
  - name: regnet_400mf
    config: mmdet::regnet/faster-rcnn_regnetx-400MF_fpn_ms-3x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/regnet/faster_rcnn_regnetx-400MF_fpn_mstrain_3x_coco/faster_rcnn_regnetx-400MF_fpn_mstrain_3x_coco_20210526_095112-e1967c37.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 37.1
  - name: regnet_800mf
    config: mmdet::regnet/faster-rcnn_regnetx-800MF_fpn_ms-3x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/regnet/faster_rcnn_regnetx-800MF_fpn_mstrain_3x_coco/faster_rcnn_regnetx-800MF_fpn_mstrain_3x_coco_20210526_095118-a2c70b20.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 38.8
  - name: regnet_1.6gf
    config: mmdet::regnet/faster-rcnn_regnetx-1.6GF_fpn_ms-3x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/regnet/faster_rcnn_regnetx-1.6GF_fpn_mstrain_3x_coco/faster_rcnn_regnetx-1_20210526_095325-94aa46cc.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 40.5
  - name: regnet_3.2gf
    config: mmdet::regnet/faster-rcnn_regnetx-3.2GF_fpn_ms-3x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/regnet/faster_rcnn_regnetx-3.2GF_fpn_mstrain_3x_coco/faster_rcnn_regnetx-3_20210526_095152-e16a5227.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 42.3
  - name: regnet_4gf
    config: mmdet::regnet/faster-rcnn_regnetx-4GF_fpn_ms-3x_coco.py
    checkpoint: https://download.openmmlab.com/mmdetection/v2.0/regnet/faster_rcnn_regnetx-4GF_fpn_mstrain_3x_coco/faster_rcnn_regnetx-4GF_fpn_mstrain_3x_coco_20210526_095201-65eaf841.pth
    scheme: supervised
    source_dataset: COCO
    type: two-stage
    source_ap: 42.8

  # Self-supervised. Their weights are renamed on loading, to fit an mmdet config of the same shape.
  # The first three are on Google Drive and are fetched by hand: see docs/zoo.md.
  - name: soco_r50
    config: mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py
    cfg_options: [model.neck.norm_cfg.type=BN]
    # In this folder: pretrain/SoCo_FPN_400ep/ckpt_epoch_400.pth
    checkpoint: https://drive.google.com/drive/folders/1-kL9v5VeWzszq8oY-v1TRuOv60PpfT8N
    scheme: self-supervised
    source_dataset: ImageNet
    type: two-stage
  - name: insloc_r50
    config: mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py
    cfg_options: [model.neck.norm_cfg.type=BN]
    checkpoint: https://drive.google.com/file/d/1XTfIWk_S0NyPubBMt4e5Ha5YU789w6bL/view
    scheme: self-supervised
    source_dataset: ImageNet
    type: two-stage
  - name: up_detr_r50
    config: mmdet::detr/detr_r50_8xb2-150e_coco.py
    checkpoint: https://drive.google.com/file/d/1JhL1uwNJCaxMrIUx7UzQ3CMCHqmZpCnn/view
    scheme: self-supervised
    source_dataset: ImageNet
    type: transformer
  - name: detreg_r50
    config: mmdet::deformable_detr/deformable-detr_r50_16xb2-50e_coco.py
    cfg_options: [model.neck.bias=True]
    checkpoint: https://github.com/amirbar/DETReg/releases/download/1.0.0/checkpoint_imagenet.pth
    scheme: self-supervised
    source_dataset: ImageNet
    type: transformer
