_base_ = [
    "../_base_/models/cpd_r50.py",
    "../_base_/datasets/duts.py",
    "../_base_/recipes/cpd.py",
    "../_base_/default_runtime.py",
]
