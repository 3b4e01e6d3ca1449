# Table 2: NLDF as both of CPD's decoders.
_base_ = "../cpd/cpd_vgg16_duts.py"

model = dict(backbone=dict(pooling="max"), decode_head=dict(_delete_=True, type="NLDFHead"))
