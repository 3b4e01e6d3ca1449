_base_ = [
    "../_base_/models/cpd_vgg16.py",
    "../_base_/datasets/sbu.py",
    "../_base_/schedules/cpd.py",
    "../_base_/default_runtime.py",
]

train_dataloader = dict(batch_size=10, dataset=dict(pipeline=_base_.train_pipeline))
test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
train_cfg = dict(max_iters=21300)  # as many epochs as on DUTS-TR
