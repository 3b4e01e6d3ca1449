# Amulet on all five levels, with CPD's recipe.
_base_ = "../cpd/cpd-full_vgg16_duts.py"

model = dict(backbone=dict(pooling="max"), decode_head=dict(_delete_=True, type="AmuletHead"))
