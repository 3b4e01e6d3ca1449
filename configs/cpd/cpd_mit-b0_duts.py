# MMSeg's own MiT-B0, from a random start. Set model.pretrained to the ImageNet weights that MMSeg's
# SegFormer configs name, as a file or a URL.
_base_ = "./cpd_timm_duts.py"

model = dict(
    pretrained=None,
    backbone=dict(
        _delete_=True,
        type="MixVisionTransformer",
        embed_dims=32,
        num_layers=[2, 2, 2, 2],
        num_heads=[1, 2, 5, 8],
        drop_path_rate=0.1,
    ),
)
