# CPD's partial decoder, at half its width, on the first three stages of ConvNeXt-T.
model = dict(
    type="BinarySegmentor",
    data_preprocessor=dict(type="BatchPreprocessor", bgr_to_rgb=True),
    pretrained=True,
    backbone=dict(
        type="TimmFeatures",
        model_name="convnext_tiny.fb_in22k_ft_in1k",
        out_indices=(0, 1, 2),
        # The depthwise filters' gradients would take 40% of a CPU training step.
        frozen=["conv_dw", "stem", "stages_0"],
    ),
    decode_head=dict(
        type="CPDHead",
        channels=16,
        norm_cfg=dict(type="BN"),
        loss_decode=[dict(type="SoftBCELoss"), dict(type="SoftIoULoss")],
    ),
)
