# What every recipe shares. `ResizePhoto` takes its size from the recipe's `resize`.
test_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="ResizePhoto"),
    dict(type="LoadMask"),
    dict(type="PackPair"),
]
# `--tta` averages these views of the test pipeline's image.
tta_views = [dict(type="FlipPair", prob=0.0), dict(type="FlipPair", prob=1.0)]
tta_model = dict(type="BinaryTTAModel")
