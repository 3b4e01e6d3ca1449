# AdamW with warm-up and linear decay, multi-scale crops and weight averaging, for either method.
# The configs that use it add an IoU loss.
_base_ = "./testing.py"

batch_size = 16
train_cfg = dict(type="ResumableTrainLoop", max_iters=26000, val_interval=2000)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
    clip_grad=dict(max_norm=1.0),
)
param_scheduler = dict(type="PiecewiseLR", by_epoch=False, points=[(0, 0.01), (0.04, 1), (1, 0)])
auto_scale_lr = dict(enable=False, base_batch_size=16)
# The average reaches back a fifth of the steps so far, and 200 at most, so short runs work too.
custom_hooks = [
    dict(
        type="EMAHook",
        ema_type="FusedAnnealingEMA",
        gamma=20,
        momentum=0.02,
        interval=4,
        update_buffers=True,
    )
]

resize = dict(type="ResizePhoto", scale=(352, 352))
# Each batch is trained at one of these multiples of that size.
train_factors = [side / 352 for side in (288, 320, 352, 384, 416)]
train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="RandomZoom", prob=0.7, zoom=(1.0, 1.2)),
    dict(type="ResizePair", soft_mask=True),
    dict(type="FlipPair"),
    dict(type="ContourTarget"),
    dict(type="PackPair"),
]
