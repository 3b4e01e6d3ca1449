# The bundled `shadow` model: a second stage that adds UIUC.
_base_ = "./shadow-without-uiuc.py"

load_from = "work_dirs/shadow-without-uiuc/iter_600.pth"
train_dataloader = dict(dataset=dict(sets=_base_.train_dataloader.dataset.sets + [_base_.uiuc] * 16))
test_dataloader = dict(dataset=dict(sets=[_base_.srd_test]))
train_cfg = dict(max_iters=150)
optim_wrapper = dict(optimizer=dict(lr=3e-4))
randomness = dict(seed=1)
