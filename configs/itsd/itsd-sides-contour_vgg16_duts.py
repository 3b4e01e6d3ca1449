# Table 3: side supervision of the contour stream alone.
_base_ = "./itsd_vgg16_duts.py"

model = dict(decode_head=dict(side_losses=["contour"], final_contour=True))
