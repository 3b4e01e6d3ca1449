# Train on DUTS-TR; test on PASCAL-S alone.
_base_ = "./duts.py"

test_dataloader = dict(dataset=dict(sets=["PASCAL-S"]))
