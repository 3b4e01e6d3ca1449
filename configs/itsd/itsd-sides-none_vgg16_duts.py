# Table 3: no side supervision.
_base_ = "./itsd_vgg16_duts.py"

model = dict(decode_head=dict(side_losses=[], final_contour=True))
