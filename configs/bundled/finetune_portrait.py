# Fine-tunes the bundled `portrait` model on --images and --masks. Step 0 is validated too.
_base_ = "./portrait-base.py"

train_dataloader = dict(dataset=dict(sets=["EG1800-train"]))
train_cfg = dict(max_iters=200, val_begin=0, val_interval=100)
train_pipeline = [step for step in _base_.train_pipeline if step["type"] != "PasteIntoScene"]
holdout = 0.1
