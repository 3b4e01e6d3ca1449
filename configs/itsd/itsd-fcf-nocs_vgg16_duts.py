# Table 4, FCF-NoCS: a contour stream with no supervision.
_base_ = "./itsd_vgg16_duts.py"

# No side output predicts a contour for the ACT loss to weigh, which leaves equation 11.
model = dict(decode_head=dict(side_losses=["saliency"], loss_decode=dict(type="ContourLoss")))
