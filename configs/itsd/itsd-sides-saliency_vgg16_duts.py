# Table 3: side supervision of the saliency stream alone.
_base_ = "./itsd_vgg16_duts.py"

# No side output predicts a contour for the ACT loss to weigh, which leaves equation 11.
model = dict(
    decode_head=dict(side_losses=["saliency"], final_contour=True, loss_decode=dict(type="ContourLoss"))
)
