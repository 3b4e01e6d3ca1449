# Table 2: the attention branch alone.
_base_ = "./nldf-cpd_vgg16_duts.py"

model = dict(test_cfg=dict(output="attention"))
