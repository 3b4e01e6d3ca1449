_base_ = [
    "../_base_/models/cpd_vgg16.py",
    "../_base_/datasets/istd.py",
    "../_base_/recipes/cpd.py",
    "../_base_/default_runtime.py",
]

train_cfg = dict(max_iters=6900)  # as many epochs as on DUTS-TR
