# Train on DUTS-TR; test on HKU-IS alone.
_base_ = "./duts.py"

test_dataloader = dict(dataset=dict(sets=["HKU-IS"]))
