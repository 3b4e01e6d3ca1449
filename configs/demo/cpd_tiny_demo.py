# A narrow ResNet-18 from a random start: small enough to learn the demo's shapes in a minute on a CPU.
_base_ = "../cpd/cpd_r50_duts.py"

model = dict(
    pretrained=None,
    backbone=dict(
        depth=18,
        stem_channels=16,
        base_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(0, 1, 2),
    ),
    attention=dict(kernel_size=9, sigma=1.5),
    decode_head=dict(channels=16, align_corners=False),
)

resize = dict(scale=(96, 96))
train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="ResizePair", soft_mask=True),
    dict(type="FlipPair"),
    dict(type="PackPair"),
]
batch_size = 8
train_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)

train_cfg = dict(max_iters=400, val_interval=200)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
param_scheduler = dict(points=[(0, 0.1), (0.05, 1), (1, 0)])
auto_scale_lr = dict(base_batch_size=8)
randomness = dict(seed=0)
