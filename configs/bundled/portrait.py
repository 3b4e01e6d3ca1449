# The bundled `portrait` model: a last stage with more pasted people and more empty scenes.
_base_ = "./portrait-base.py"

train_pipeline = [
    dict(transform, prob=0.45, copies=(0.45, 0.45, 0.1))
    if transform["type"] == "PasteIntoScene"
    else transform
    for transform in _base_.train_pipeline
]
train_cfg = dict(max_iters=300)
optim_wrapper = dict(optimizer=dict(lr=3e-4))
randomness = dict(seed=1)
