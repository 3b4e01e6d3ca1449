# Fine-tunes the bundled `shadow` model on --images and --masks, or else on SBU. Step 0 is validated too.
_base_ = "./shadow.py"

load_from = "shadow"
model = dict(backbone=dict(frozen=["_embed", "_token", *[f"blocks.{index}." for index in range(6)]]))
train_cfg = dict(max_iters=100, val_begin=0, val_interval=50)
train_dataloader = dict(dataset=dict(sets=["SBU-train"]))
test_dataloader = dict(dataset=dict(sets=["SBU", "ISTD", "UCF"]))
# Between the random crop and the resize.
train_pipeline = (
    _base_.train_pipeline[:3] + [dict(type="RandomDegradation", prob=0.4)] + _base_.train_pipeline[3:]
)
holdout = 0.1
