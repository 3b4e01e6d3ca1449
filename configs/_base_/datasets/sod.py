# Train on DUTS-TR; test on SOD alone.
_base_ = "./duts.py"

test_dataloader = dict(dataset=dict(sets=["SOD"]))
