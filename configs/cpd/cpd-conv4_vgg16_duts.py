# Table 3: the branches separate at conv4_3.
_base_ = "./cpd_vgg16_duts.py"

model = dict(split=3)
