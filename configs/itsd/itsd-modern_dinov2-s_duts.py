_base_ = "../cpd/cpd-modern_dinov2-s_duts.py"

model = dict(
    decode_head=dict(
        _delete_=True, type="ITSDHead", loss_decode=[dict(type="ACTLoss"), dict(type="SoftIoULoss")]
    )
)
