# UCF has no agreed split: train on four fifths, and test on the fifth that is held out.
_base_ = "./pairs.py"

train_dataloader = dict(dataset=dict(sets=["UCF"], part="train", holdout=0.2))
test_dataloader = dict(dataset=dict(sets=["UCF"], part="val", holdout=0.2))
task = "shadow"
