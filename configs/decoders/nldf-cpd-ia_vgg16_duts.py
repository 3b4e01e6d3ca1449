# Table 4: initial instead of holistic attention.
_base_ = "./nldf-cpd_vgg16_duts.py"

model = dict(attention=dict(type="InitialAttention"))
