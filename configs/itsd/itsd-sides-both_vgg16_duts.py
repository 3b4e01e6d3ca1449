# Table 3: side supervision of both streams.
_base_ = "./itsd_vgg16_duts.py"

model = dict(decode_head=dict(final_contour=True))
