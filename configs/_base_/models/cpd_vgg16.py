model = dict(
    type="CPD",
    data_preprocessor=dict(type="BatchPreprocessor", bgr_to_rgb=True),
    pretrained="timm/vgg16.tv_in1k",
    backbone=dict(type="VGG16", pooling="avg"),
    split=-3,
    attention=dict(type="HolisticAttention"),
    decode_head=dict(type="CPDHead", init_cfg=dict(type="Normal", layer="Conv2d", std=0.01)),
)
