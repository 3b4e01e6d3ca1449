# BMPM as both of CPD's decoders, on the data of Table 6.
_base_ = "../cpd/cpd_vgg16_eg1800.py"

model = dict(backbone=dict(pooling="max"), decode_head=dict(_delete_=True, type="BMPMHead"))
