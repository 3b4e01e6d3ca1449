# Table 5: plain cross-entropy.
_base_ = "./itsd_vgg16_duts.py"

model = dict(decode_head=dict(loss_decode=dict(type="SoftBCELoss")))
