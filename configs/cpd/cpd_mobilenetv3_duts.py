_base_ = "./cpd_timm_duts.py"

model = dict(backbone=dict(model_name="mobilenetv3_large_100.ra_in1k"))
