# The paper's network and ImageNet weights, trained on 20,160 samples where the authors use 549,120.
_base_ = "./cpd-modern_r50_duts.py"

# The stem, the first stage and all batch-norm statistics keep their ImageNet values.
model = dict(backbone=dict(frozen_stages=1, norm_eval=True))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.05))))
batch_size = 12
auto_scale_lr = dict(base_batch_size=12)
train_cfg = dict(max_iters=1680, val_interval=560)
default_hooks = dict(checkpoint=dict(interval=280))

# Progressive resizing: 1,000 steps at 192x192, 400 at 256x256, and the last 280 at the paper's size.
train_factors = [length / 352 for length in (192, 256, 352)]
train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="RandomZoom", prob=0.7, zoom=(1.0, 1.2)),
    dict(type="ResizePair", soft_mask=True, milestones=[1000, 1400]),
    dict(type="FlipPair"),
    dict(type="PackPair"),
]
holdout = 0.02
randomness = dict(seed=0)
