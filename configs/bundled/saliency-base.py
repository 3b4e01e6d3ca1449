# The bundled `saliency` model's main stage with degraded images, from the weights of release 0.2.0.
_base_ = "../cpd/cpd-modern_dinov2-s_duts.py"

load_from = "saliency"
model = dict(
    backbone=dict(frozen=["_embed", "_token", *[f"blocks.{index}." for index in range(6)]]),
    test_cfg=dict(gain=2),  # as ITSD does at test time
)

train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="BackgroundCrop", prob=0.015),
    dict(type="SubjectCrop", prob=0.1),
    dict(type="PlainBackground", prob=0.1),
    dict(type="RandomZoom", prob=0.5, zoom=(1.0, 1.2)),
    dict(type="RandomDegradation", prob=0.4),
    dict(type="ResizePair", soft_mask=True),
    dict(type="FlipPair"),
    dict(type="PackPair"),
]
train_factors = [0.625, 0.625, 0.75, 0.75, 1]
batch_size = 6
train_cfg = dict(max_iters=330)
optim_wrapper = dict(optimizer=dict(lr=3e-4))
holdout = 0
randomness = dict(seed=0)
