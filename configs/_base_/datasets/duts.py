# Train on DUTS-TR; test on each saliency benchmark that is present.
_base_ = "./pairs.py"

train_dataloader = dict(dataset=dict(sets=["DUTS-TR"]))
test_dataloader = dict(dataset=dict(sets=["ECSSD", "DUTS-TE", "HKU-IS", "PASCAL-S", "DUT-OMRON", "SOD"]))
task = "saliency"
