# Table 4, U-shape: no contour stream.
_base_ = "./itsd_vgg16_duts.py"

# No side output predicts a contour for the ACT loss to weigh, which leaves equation 11.
model = dict(decode_head=dict(fusion=None, side_losses=["saliency"], loss_decode=dict(type="ContourLoss")))
