# Train on DUTS-TR; test on DUT-OMRON alone.
_base_ = "./duts.py"

test_dataloader = dict(dataset=dict(sets=["DUT-OMRON"]))
