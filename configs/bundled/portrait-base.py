# The main stage of the bundled `portrait` model. docs/models.md describes the weights that it started from.
_base_ = [
    "../_base_/models/small.py",
    "../_base_/datasets/eg1800.py",
    "../_base_/recipes/modern.py",
    "../_base_/default_runtime.py",
]

load_from = "portrait"

duts_people = dict(
    name="DUTS-people",
    images="data/DUTS/DUTS-TR/DUTS-TR-Image",
    masks="data/DUTS/DUTS-TR/DUTS-TR-Mask",
    list_file="mmsod::bundled/masks_of_people.txt",
    graded=True,
)
ccp = dict(name="CCP", images="data/CCP/images", masks="data/CCP/masks")
train_dataloader = dict(dataset=dict(sets=[duts_people, duts_people, ccp, "EG1800-train", "EG1800-train"]))

resize = dict(scale=(224, 224))
train_factors = [1]
train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(
        type="PasteIntoScene",
        scenes="data/DUTS/DUTS-TR/DUTS-TR-Image",
        list_file="mmsod::bundled/scenes_without_people.txt",
        prob=0.28,
        copies=(0.35, 0.5, 0.15),
    ),
    dict(type="SubjectCrop", prob=0.15, margin=(-0.1, 0.4)),
    dict(type="PlainBackground", prob=0.04, hole_prob=0, crop_prob=0.4),
    dict(type="RandomZoom", prob=0.6, zoom=(1.0, 1.5)),
    dict(type="RandomDegradation", prob=0.5),
    dict(type="ResizePair", soft_mask=True),
    dict(type="RandomRotate", prob=0.25, degree=20),
    dict(type="FlipPair"),
    dict(type="PhotoMetricDistortion"),
    dict(type="PackPair"),
]
batch_size = 8
train_cfg = dict(max_iters=2000)
optim_wrapper = dict(
    optimizer=dict(lr=8e-4, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
holdout = 0.02
randomness = dict(seed=0)
