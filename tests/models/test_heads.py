import pytest
import torch

from mmsod.errors import InputError
from tests.model_helpers import (
    build_segmentor,
    create_random_batch,
    create_samples,
    list_unreached_parameters,
)

BN, THREE = dict(type="BN"), [0, 1, 2]
OURS = ["CPDHead", "ITSDHead", "NLDFHead", "BMPMHead", "AmuletHead", "DSSHead"]
UPSTREAM = {
    "FCNHead": dict(in_index=THREE, input_transform="resize_concat"),
    "UPerHead": dict(in_index=THREE),
    "SegformerHead": dict(in_index=THREE),
    "FPNHead": dict(in_index=THREE, feature_strides=[8, 16, 32]),
    "PSPHead": {},
    "ASPPHead": dict(loss_decode=dict(type="CrossEntropyLoss", use_sigmoid=True)),
}


@pytest.mark.parametrize(
    "head",
    [*OURS, *(dict(type=name, channels=8, norm_cfg=BN, **more) for name, more in UPSTREAM.items())],
    ids=str,
)
def test_any_head_is_a_cpd_decoder(head):
    model = build_segmentor(head=head)
    assert list_unreached_parameters(model) == []
    assert all("loss" in name for name in model.loss(*create_random_batch()))
    assert (model.decode_head.threshold, model.eval().compute_logits(torch.randn(1, 3, 67, 93)).shape) == (
        0.5,
        (1, 1, 67, 93),
    )


@pytest.mark.parametrize("head", OURS)
def test_our_heads_in_a_upstream_encoder_decoder(head):
    upstream = build_segmentor(
        "EncoderDecoder", head=dict(type=head, in_channels=[8, 16, 32, 64]), test_cfg=dict(mode="whole")
    )
    ours, image = build_segmentor("BinarySegmentor", head=head), torch.randn(1, 3, 67, 93)
    ours.load_state_dict(upstream.state_dict())
    assert torch.allclose(upstream.predict(image)[0].seg_logits.data, ours.compute_logits(image).sigmoid()[0])
    assert list_unreached_parameters(upstream) == []


@pytest.mark.parametrize("head", OURS)
def test_fully_padded_sample_gives_no_gradient(head):
    model, (images, _) = build_segmentor("BinarySegmentor", head=head), create_random_batch()
    samples = create_samples(torch.zeros(2, 64, 64))
    for sample in samples:
        sample.gt_sem_seg.data.fill_(255), sample.gt_edge_map.data.fill_(255)
    sum(model.loss(images, samples).values()).backward()
    assert not any(value.grad.any() for value in model.parameters())


def test_cpd_a_skips_the_second_branch():
    model, images = build_segmentor(test_cfg=dict(output="attention")), create_random_batch()[0]
    expected = model.attention_head(model.backbone(images))
    model.backbone.branch.forward = model.decode_head.forward = model.attention.forward = None
    assert torch.allclose(
        model.compute_logits(images), torch.nn.functional.interpolate(expected, 64, mode="bilinear")
    )


def test_detection_loss_reaches_the_attention_branch():
    model = build_segmentor()
    model.loss(*create_random_batch())["decode.loss_bce"].backward()
    assert model.attention.kernel.grad.any() and model.attention_head.conv_seg.weight.grad.any()


def test_dss_predicts_the_mean_of_four_probabilities():
    model = build_segmentor("BinarySegmentor", head="DSSHead")
    levels = model.extract_feat(create_random_batch()[0])
    maps = model.decode_head.forward_maps(levels)
    mean = sum(maps[name].sigmoid() for name in ("side_3", "side_4", "side_5", "final")) / 4
    assert torch.allclose(model.decode_head.predict_logits(levels).sigmoid(), mean, atol=1e-6)


def test_softmax_over_one_channel_is_rejected():
    with pytest.raises(InputError, match="use_sigmoid"):
        build_segmentor(head=dict(type="FCNHead", channels=8, loss_decode=dict(type="CrossEntropyLoss")))


@pytest.mark.parametrize(
    "arguments",
    [
        ("CPD", dict(type="TimmFeatures", model_name="convnext_atto"), "CPDHead"),
        ("CPD",),
        ("BinarySegmentor", dict(type="VGG16"), "ITSDHead"),
    ],
)
def test_training_compiles_with_no_graph_break(arguments):
    model, batch = build_segmentor(*arguments), create_random_batch()
    torch.compiler.reset()
    torch.testing.assert_close(
        torch.compile(model.loss, fullgraph=True, backend="eager")(*batch), model.loss(*batch)
    )


def test_gain_sharpens_the_prediction_only():
    plain, sharp, batch = build_segmentor(), build_segmentor(test_cfg=dict(gain=2)), create_random_batch()
    torch.testing.assert_close(sharp.compute_logits(batch[0]), 2 * plain.compute_logits(batch[0]))
    torch.testing.assert_close(sharp.loss(*batch), plain.loss(*batch))


@pytest.mark.parametrize(
    ("segmentor", "head", "test_cfg", "gain"),
    [
        ("CPD", "CPDHead", dict(gain=3), 3),
        ("CPD", "CPDHead", dict(gain=3, output="attention"), 1),
        ("BinarySegmentor", "ITSDHead", dict(gain=3), 6),
    ],
)
def test_model_reports_its_effective_gain(segmentor, head, test_cfg, gain):
    model, images = build_segmentor(segmentor, head=head, test_cfg=test_cfg), create_random_batch()[0]
    key = "initial" if "output" in test_cfg else "final"
    trained_logits = model.compute_intermediate_maps(images)[key].logit()
    assert model.logit_gain == gain
    assert model.compute_logits(images).mean().item() == pytest.approx(
        gain * trained_logits.mean().item(), rel=0.05
    )
