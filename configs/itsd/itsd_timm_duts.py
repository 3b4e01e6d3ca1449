# Any of timm's CNNs and hierarchical transformers: change model_name alone.
_base_ = "./itsd_r50_duts.py"

model = dict(
    pretrained=True,
    data_preprocessor=dict(mean=None, std=None),  # the backbone's own
    backbone=dict(_delete_=True, type="TimmFeatures", model_name="resnet18.a1_in1k"),
)
# The paper's SGD rates suit only VGG16 and a ResNet with frozen statistics.
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=5e-4, weight_decay=1e-4))
