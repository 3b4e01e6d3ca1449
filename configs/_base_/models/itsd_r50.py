_base_ = "./itsd_vgg16.py"

model = dict(
    pretrained="timm/resnet50.tv_in1k",
    # The released code freezes the encoder's batch norm: its statistics and its weights.
    backbone=dict(
        _delete_=True,
        type="ResNetWithStem",
        depth=50,
        norm_eval=True,
        norm_cfg=dict(type="BN", requires_grad=False),
    ),
    decode_head=dict(adapter="conv", enlarge=True),
)
