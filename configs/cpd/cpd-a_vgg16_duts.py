# Table 1, CPD-A: trained as CPD, predicting with the attention branch alone.
_base_ = "./cpd_vgg16_duts.py"

model = dict(test_cfg=dict(output="attention"))
