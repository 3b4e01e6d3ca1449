_base_ = [
    "../_base_/models/itsd_r50.py",
    "../_base_/datasets/duts.py",
    "../_base_/recipes/itsd.py",
    "../_base_/default_runtime.py",
]
