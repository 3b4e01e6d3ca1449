# Train and test on ISTD.
_base_ = "./pairs.py"

train_dataloader = dict(dataset=dict(sets=["ISTD-train"]))
test_dataloader = dict(dataset=dict(sets=["ISTD"]))
task = "shadow"
