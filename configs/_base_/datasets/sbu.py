# Train on SBU; test on each shadow benchmark that is present, as in the CPD paper.
_base_ = "./pairs.py"

train_dataloader = dict(dataset=dict(sets=["SBU-train"]))
test_dataloader = dict(dataset=dict(sets=["SBU", "ISTD", "UCF"]))
task = "shadow"
