_base_ = [
    "../_base_/models/itsd_vgg16.py",
    "../_base_/datasets/eg1800.py",
    "../_base_/recipes/itsd.py",
    "../_base_/default_runtime.py",
]

train_cfg = dict(max_iters=3600)  # as many epochs as on DUTS-TR
