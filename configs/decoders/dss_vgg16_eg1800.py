# DSS, the baseline of Table 6.
_base_ = "../cpd/cpd_vgg16_eg1800.py"

model = dict(
    _delete_=True,
    type="BinarySegmentor",
    data_preprocessor=_base_.model.data_preprocessor,
    pretrained=_base_.model.pretrained,
    backbone=dict(type="VGG16"),
    decode_head=dict(type="DSSHead"),
)
