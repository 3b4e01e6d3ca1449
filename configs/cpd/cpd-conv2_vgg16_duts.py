# Table 3: the branches separate at conv2_2.
_base_ = "./cpd_vgg16_duts.py"

model = dict(split=1)
