# Any of timm's CNNs and hierarchical transformers: change model_name alone.
_base_ = "./cpd_r50_duts.py"

model = dict(
    pretrained=True,
    backbone=dict(_delete_=True, type="TimmFeatures", model_name="resnet18.a1_in1k"),
)
