_base_ = [
    "../_base_/models/itsd_vgg16.py",
    "../_base_/datasets/ucf.py",
    "../_base_/recipes/itsd.py",
    "../_base_/default_runtime.py",
]

train_cfg = dict(max_iters=200)  # as many epochs as on DUTS-TR
