# The bundled `saliency-fast` model: its last stage, which started from the weights of release 0.2.0.
_base_ = [
    "../_base_/models/small.py",
    "../_base_/datasets/duts.py",
    "../_base_/recipes/modern.py",
    "../_base_/default_runtime.py",
]

load_from = "saliency-fast"
model = dict(test_cfg=dict(gain=2))

resize = dict(scale=(192, 192))
train_factors = [1]
train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="BackgroundCrop", prob=0.015),
    dict(type="SubjectCrop", prob=0.1),
    dict(type="PlainBackground", prob=0.1),
    dict(type="RandomZoom", prob=0.7, zoom=(1.0, 1.25)),
    dict(type="RandomDegradation", prob=0.4),
    dict(type="ResizePair", soft_mask=True),
    dict(type="FlipPair"),
    dict(type="PackPair"),
]
batch_size = 8
train_cfg = dict(max_iters=1100)
optim_wrapper = dict(
    optimizer=dict(lr=1e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.06))),
)
holdout = 0.02
randomness = dict(seed=0)
