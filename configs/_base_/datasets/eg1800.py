# Train and test on the two lists of EG1800.
_base_ = "./pairs.py"

train_dataloader = dict(dataset=dict(sets=["EG1800-train"]))
test_dataloader = dict(dataset=dict(sets=["EG1800"]))
task = "portrait"
