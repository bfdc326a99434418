# OmDet-T with Swin in place of ConvNeXt.
_base_ = 'omdet_t.py'

model = dict(
    backbone=dict(name='swin_tiny_patch4_window7_224.ms_in22k', options=dict(strict_img_size=False))
)
