# Table 1, CPD-RA: trained as CPD, predicting with the attention branch alone.
_base_ = "./cpd_r50_duts.py"

model = dict(test_cfg=dict(output="attention"))
