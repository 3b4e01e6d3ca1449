# An upstream MMSeg head as both of CPD's decoders. Its in_index counts from the split.
_base_ = "../cpd/cpd_r50_duts.py"

model = dict(
    decode_head=dict(
        _delete_=True, type="SegformerHead", in_index=[0, 1, 2], channels=128, norm_cfg=dict(type="BN")
    )
)
