_base_ = "./cpd_timm_duts.py"

model = dict(backbone=dict(model_name="convnext_tiny.fb_in22k_ft_in1k"))
