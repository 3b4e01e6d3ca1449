# The authors' recipe. The encoder and its adapters learn at a tenth of the decoder's rate.
_base_ = "./testing.py"

batch_size = 8
train_cfg = dict(type="ResumableTrainLoop", max_iters=25000, val_interval=2000)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1), adapters=dict(lr_mult=0.1))),
)
param_scheduler = dict(type="PiecewiseLR", by_epoch=False, points=[(0.8, 1), (0.8, 0.1)])
auto_scale_lr = dict(enable=False, base_batch_size=8)

resize = dict(type="ResizePhoto", scale=(288, 288), resample="lanczos")
# Each batch is trained at one of these multiples of that size.
train_factors = [side / 288 for side in (256, 288, 320)]
train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="RandomZoom", prob=0.1, zoom=(1.1, 1.1)),
    dict(type="ResizePair"),
    dict(type="FlipPair"),
    dict(type="ContourTarget"),
    dict(type="PackPair"),
]
