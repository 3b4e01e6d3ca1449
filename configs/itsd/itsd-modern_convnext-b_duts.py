# The high-accuracy config, aimed at InSPyReNet's Swin-B row. It is untrained: it has no measured scores.
_base_ = "./itsd-modern_r50_duts.py"

model = dict(
    pretrained=True,
    data_preprocessor=dict(mean=None, std=None),  # the backbone's own
    backbone=dict(
        _delete_=True,
        type="TimmFeatures",
        model_name="convnext_base.fb_in22k_ft_in1k",
        drop_path_rate=0.2,
    ),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.05))))
