model = dict(
    type="BinarySegmentor",
    data_preprocessor=dict(
        type="BatchPreprocessor",
        mean=[123.675, 116.79, 103.785],  # the authors' mean, not ImageNet's
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    pretrained="timm/vgg16.tv_in1k",
    backbone=dict(type="VGG16", pooling="max"),
    decode_head=dict(type="ITSDHead", adapter="pool", enlarge=False, loss_decode=dict(type="ACTLoss")),
)
