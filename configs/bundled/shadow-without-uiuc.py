# The first stage of the bundled `shadow` model. It never sees UIUC, which then stands for unknown scenes.
_base_ = "../cpd/cpd-modern_dinov2-s_duts.py"

model = dict(
    backbone=dict(img_size=308),
    decode_head=dict(loss_decode=[dict(type="BalancedBCELoss"), dict(type="SoftIoULoss", loss_weight=0.5)]),
)

srd = dict(name="SRD", images="data/SRD/train/images", masks="data/SRD/train/masks")
srd_test = dict(name="SRD", images="data/SRD/test/images", masks="data/SRD/test/masks")
uiuc = dict(name="UIUC", images="data/UIUC/images", masks="data/UIUC/masks")
# SRD is large, but leaves all shadows but one unmarked.
train_dataloader = dict(dataset=dict(sets=[srd] + ["UCF"] * 10))
test_dataloader = dict(dataset=dict(sets=[srd_test, uiuc]))
task = "shadow"
holdout = 0

resize = dict(scale=(308, 308))
train_factors = [252 / 308, 1]
train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="RandomZoom", prob=0.7, zoom=(1.0, 1.8)),
    dict(type="ResizePair", soft_mask=True),
    dict(type="FlipPair"),
    dict(type="PhotoMetricDistortion"),
    dict(type="PackPair"),
]
batch_size = 8
train_cfg = dict(max_iters=600)
optim_wrapper = dict(paramwise_cfg=dict(layer_decay=0.9))
randomness = dict(seed=0)
