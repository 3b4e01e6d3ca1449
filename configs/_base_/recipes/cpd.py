# The authors' recipe: 52 epochs of DUTS-TR. Their code runs 99, but divides the learning rate by ten at
# every epoch from the 50th, so learning ends here.
_base_ = "./testing.py"

batch_size = 10
train_cfg = dict(type="ResumableTrainLoop", max_iters=54912, val_interval=2000)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="Adam", lr=1e-4),
    clip_grad=dict(type="value", clip_value=0.5),
)
param_scheduler = dict(
    type="PiecewiseLR",
    by_epoch=False,
    points=[(49 / 52, 1), (49 / 52, 0.1), (50 / 52, 0.1), (50 / 52, 0.01), (51 / 52, 0.01), (51 / 52, 0.001)],
)
auto_scale_lr = dict(enable=False, base_batch_size=10)

resize = dict(type="ResizePhoto", scale=(352, 352))
train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="ResizePair", soft_mask=True),
    dict(type="PackPair"),
]
