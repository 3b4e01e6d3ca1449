# Table 3: the full decoder, on all five levels of one backbone.
_base_ = "./cpd_vgg16_duts.py"

model = dict(
    _delete_=True,
    type="BinarySegmentor",
    data_preprocessor=_base_.model.data_preprocessor,
    pretrained=_base_.model.pretrained,
    backbone=_base_.model.backbone,
    decode_head=_base_.model.decode_head,
)
