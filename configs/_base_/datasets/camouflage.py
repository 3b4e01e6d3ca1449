# Train on the training images of CAMO and COD10K; test on each camouflage benchmark that is present.
_base_ = "./pairs.py"

train_dataloader = dict(dataset=dict(sets=["COD-train"]))
test_dataloader = dict(dataset=dict(sets=["CAMO", "COD10K", "NC4K"]))
task = "saliency"
