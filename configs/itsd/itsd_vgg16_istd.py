_base_ = [
    "../_base_/models/itsd_vgg16.py",
    "../_base_/datasets/istd.py",
    "../_base_/schedules/itsd.py",
    "../_base_/default_runtime.py",
]

train_dataloader = dict(batch_size=8, dataset=dict(pipeline=_base_.train_pipeline))
test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
train_cfg = dict(max_iters=3200)  # as many epochs as on DUTS-TR
