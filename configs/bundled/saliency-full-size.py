# The bundled `saliency` model's second stage: the full input size, with blur in half of the images.
_base_ = "./saliency-base.py"

train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="SubjectCrop", prob=0.1),
    dict(type="PlainBackground", prob=0.08),
    dict(type="RandomZoom", prob=0.5, zoom=(1.0, 1.2)),
    dict(type="RandomDegradation", prob=0.8),
    dict(type="RandomDegradation", prob=0.5),
    dict(type="ResizePair", soft_mask=True),
    dict(type="FlipPair"),
    dict(type="PackPair"),
]
train_factors = [1]
batch_size = 4
train_cfg = dict(max_iters=140)
optim_wrapper = dict(
    optimizer=dict(lr=6e-4), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.08)))
)
randomness = dict(seed=1)
