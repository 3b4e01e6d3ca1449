# NLDF, a baseline of Table 5.
_base_ = "./dss_vgg16_sbu.py"

model = dict(decode_head=dict(type="NLDFHead"))
