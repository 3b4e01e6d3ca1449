# Table 4, FCF-a: the streams meet in one common block.
_base_ = "./itsd_vgg16_duts.py"

model = dict(decode_head=dict(fusion="a"))
