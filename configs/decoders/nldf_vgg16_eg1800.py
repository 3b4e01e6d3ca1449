# NLDF, a baseline of Table 6.
_base_ = "./dss_vgg16_eg1800.py"

model = dict(decode_head=dict(type="NLDFHead"))
