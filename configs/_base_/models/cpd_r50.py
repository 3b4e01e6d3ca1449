_base_ = "./cpd_vgg16.py"

model = dict(
    pretrained="timm/resnet50.tv_in1k",
    backbone=dict(_delete_=True, type="ResNet", depth=50),
    decode_head=dict(_delete_=True, type="CPDHead", norm_cfg=dict(type="BN"), align_corners=True),
)
