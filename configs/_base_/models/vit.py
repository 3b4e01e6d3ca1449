# CPD's partial decoder on a pyramid made from four blocks of DINOv2 ViT-S (https://arxiv.org/abs/2304.07193).
model = dict(
    type="BinarySegmentor",
    data_preprocessor=dict(type="BatchPreprocessor", bgr_to_rgb=True),
    pretrained=True,
    backbone=dict(
        type="TimmFeatures",
        model_name="vit_small_patch14_reg4_dinov2.lvd142m",
        img_size=448,  # of the position embedding, which is resampled for other inputs
        dynamic_img_size=True,
        out_indices=(2, 5, 8, 11),
        frozen=["_embed", "_token"],
    ),
    neck=dict(type="Feature2Pyramid", embed_dim=384, rescales=[4, 2, 1, 0.5], norm_cfg=dict(type="BN")),
    decode_head=dict(
        type="CPDHead",
        norm_cfg=dict(type="BN"),
        loss_decode=[dict(type="SoftBCELoss"), dict(type="SoftIoULoss")],
    ),
)
