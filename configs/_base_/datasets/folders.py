# Any two directories. Each dataset may also have a `list_file`, a `name` and `graded=True`.
_base_ = "./pairs.py"

train_dataloader = dict(dataset=dict(sets=[dict(images="data/train/images", masks="data/train/masks")]))
test_dataloader = dict(dataset=dict(sets=[dict(images="data/test/images", masks="data/test/masks")]))
holdout = 0.1
