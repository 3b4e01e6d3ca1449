# NLDF as both of CPD's decoders, on the data of Table 5.
_base_ = "../cpd/cpd_vgg16_sbu.py"

model = dict(backbone=dict(pooling="max"), decode_head=dict(_delete_=True, type="NLDFHead"))
