# Train on DUTS-TR; test on ECSSD alone.
_base_ = "./duts.py"

test_dataloader = dict(dataset=dict(sets=["ECSSD"]))
