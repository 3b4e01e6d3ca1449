# Fine-tunes the bundled `saliency` model on --images and --masks. Step 0 is validated too.
_base_ = "./saliency-base.py"

# The last four blocks, on smaller images, keep it to minutes on a CPU.
model = dict(backbone=dict(frozen=["_embed", "_token", *[f"blocks.{index}." for index in range(8)]]))
train_factors = [0.75]
batch_size = 8
optim_wrapper = dict(
    optimizer=dict(lr=5e-4), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.06)))
)
train_cfg = dict(max_iters=100, val_begin=0, val_interval=50)
train_pipeline = [
    # Your masks define the background, so no holes or empty images are generated.
    dict(transform, hole_prob=0, empty_prob=0) if transform["type"] == "PlainBackground" else transform
    for transform in _base_.train_pipeline
    if transform["type"] != "BackgroundCrop"
]
holdout = 0.1
