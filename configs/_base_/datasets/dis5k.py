# Train on DIS-TR; test on each other split of DIS5K that is present.
_base_ = "./pairs.py"

train_dataloader = dict(dataset=dict(sets=["DIS-TR"]))
test_dataloader = dict(dataset=dict(sets=["DIS-VD", "DIS-TE1", "DIS-TE2", "DIS-TE3", "DIS-TE4"]))
task = "saliency"
