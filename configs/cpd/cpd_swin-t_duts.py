_base_ = "./cpd_timm_duts.py"

model = dict(backbone=dict(model_name="swin_tiny_patch4_window7_224.ms_in1k"))
