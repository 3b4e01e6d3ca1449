# A plain ViT cannot be split, so this is the partial decoder alone.
_base_ = [
    "../_base_/models/vit.py",
    "../_base_/datasets/duts.py",
    "../_base_/recipes/modern.py",
    "../_base_/default_runtime.py",
]

resize = dict(scale=(448, 448))
train_factors = [side / 448 for side in (336, 392, 448)]
optim_wrapper = dict(
    constructor="LayerDecayConstructor",
    paramwise_cfg=dict(layer_decay=0.85, custom_keys=dict(backbone=dict(lr_mult=0.05))),
)
holdout = 0.02
