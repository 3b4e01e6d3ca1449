_base_ = [
    "../_base_/models/cpd_r50.py",
    "../_base_/datasets/duts.py",
    "../_base_/recipes/modern.py",
    "../_base_/default_runtime.py",
]

model = dict(decode_head=dict(loss_decode=[dict(type="SoftBCELoss"), dict(type="SoftIoULoss")]))
holdout = 0.04
