_base_ = [
    "../_base_/models/cpd_vgg16.py",
    "../_base_/datasets/eg1800.py",
    "../_base_/recipes/cpd.py",
    "../_base_/default_runtime.py",
]

train_cfg = dict(max_iters=8000)  # as many epochs as on DUTS-TR
