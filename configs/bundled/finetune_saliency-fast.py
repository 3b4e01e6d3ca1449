# Fine-tunes the bundled `saliency-fast` model on --images and --masks. Step 0 is validated too.
_base_ = "./saliency-fast.py"

train_cfg = dict(max_iters=200, val_begin=0, val_interval=100)
train_pipeline = [
    # Your masks define the background, so no holes or empty images are generated.
    dict(transform, hole_prob=0, empty_prob=0) if transform["type"] == "PlainBackground" else transform
    for transform in _base_.train_pipeline
    if transform["type"] != "BackgroundCrop"
]
holdout = 0.1
