_base_ = [
    "../_base_/models/itsd_vgg16.py",
    "../_base_/datasets/sbu.py",
    "../_base_/recipes/itsd.py",
    "../_base_/default_runtime.py",
]

train_cfg = dict(max_iters=9700)  # as many epochs as on DUTS-TR
