_base_ = [
    "../_base_/models/cpd_r50.py",
    "../_base_/datasets/camouflage.py",
    "../_base_/recipes/cpd.py",
    "../_base_/default_runtime.py",
]

train_cfg = dict(max_iters=21008)  # the recipe's 52 epochs, of 4,040 images
