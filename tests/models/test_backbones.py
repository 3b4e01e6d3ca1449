import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import timm
import torch
from mmengine.runner import turn_on_activation_checkpointing
from mmseg.registry import MODELS
from safetensors.torch import save_file

from mmsod.deploy.loading import build_model
from mmsod.errors import InputError
from mmsod.models.ops import size_of
from mmsod.utils.parallel import map_in_threads
from tests.model_helpers import NARROW_RESNET, build_segmentor, create_random_batch, list_unreached_parameters

BN, WIDTHS, ONES = dict(type="BN"), [16, 32, 48, 64], [1, 1, 1, 1]
FAMILIES = {
    "vgg": dict(type="VGG16"),
    "resnet": NARROW_RESNET,
    "resnet-v1c-dilated": dict(NARROW_RESNET, type="ResNetV1c", strides=(1, 2, 1, 1), dilations=(1, 1, 2, 4)),
    "resnet-frozen": dict(NARROW_RESNET, frozen_stages=1, norm_eval=True, with_cp=True),
    "resnext": dict(type="ResNeXt", depth=50, groups=2, base_width=16, stem_channels=16, base_channels=16),
    "resnest": dict(type="ResNeSt", depth=50, stem_channels=16, base_channels=16),
    "mobilenet-v2": dict(type="MobileNetV2", widen_factor=0.5),
    "mobilenet-v3": dict(type="MobileNetV3", arch="small", out_indices=(0, 1, 3, 12)),
    "stdc": dict(
        type="STDCNet",
        stdc_type="STDCNet1",
        in_channels=3,
        channels=(8, 16, 32, 64, 128),
        bottleneck_type="cat",
        norm_cfg=BN,
        act_cfg=dict(type="ReLU"),
    ),
    "swin": dict(type="SwinTransformer", embed_dims=16, depths=(2, 2, 2, 2), num_heads=(1, 2, 4, 8)),
    "mit": dict(type="MixVisionTransformer", embed_dims=16, num_layers=ONES),
    "mscan": dict(type="MSCAN", embed_dims=WIDTHS, depths=ONES, norm_cfg=BN),
    "twins-pcpvt": dict(type="PCPVT", embed_dims=WIDTHS, depths=ONES),
    "twins-svt": dict(
        type="SVT",
        embed_dims=WIDTHS,
        depths=[2] * 4,
        num_heads=ONES,
        mlp_ratios=ONES,
        sr_ratios=[8, 4, 2, 1],
        windiow_sizes=[7] * 4,
    ),
    **{
        f"timm-{name}": dict(type="TimmFeatures", model_name=name)
        for name in (
            "vgg11",
            "resnet10t",
            "mobilenetv3_small_050",
            "efficientnet_b0",
            "regnetx_002",
            "convnext_atto",
            "pvt_v2_b0",
        )
    },
    "timm-swin": dict(
        type="TimmFeatures", model_name="swin_tiny_patch4_window7_224", embed_dim=24, depths=(2, 2, 2, 2)
    ),
}
ODD = create_random_batch(77, 101)[0]


def upstream_backbone(family):
    """With weights that keep the signal alive and differ from any fresh start."""
    torch.manual_seed(1)
    backbone = MODELS.build(FAMILIES[family])
    with torch.no_grad():
        for module in backbone.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        backbone.train()
        backbone(ODD)
    backbone.eval()
    return backbone


@pytest.mark.parametrize("family", FAMILIES)
def test_bifurcated_backbone_matches_upstream_features(family, tmp_path):
    upstream = upstream_backbone(family)
    torch.save(upstream.state_dict(), tmp_path / "stock.pth")
    model = build_segmentor(backbone=FAMILIES[family], pretrained=str(tmp_path / "stock.pth"))
    model.init_weights()
    split = model.backbone

    with torch.no_grad():
        expected = upstream(ODD)[-3:]
        attended, shared = split.attend(ODD)
        gate = torch.ones(2, 1, *size_of(shared))
        for levels in (attended, split.detect(shared, gate)):
            for level, reference in zip(levels, expected, strict=True):
                torch.testing.assert_close(level, reference, atol=1e-3, rtol=1e-3)
        gate[..., : gate.shape[-1] // 2] = 0.1
        change = (split.detect(shared, gate)[1] - expected[1]).norm() / expected[1].norm()
        assert change > 0.05

    assert not {value.data_ptr() for value in split.trunk.parameters()} & {
        value.data_ptr() for value in split.branch.parameters()
    }
    stems = [
        module
        for module in model.modules()
        if isinstance(module, torch.nn.Conv2d) and module.in_channels == 3
    ]
    calls = []
    stems[0].register_forward_hook(lambda *_: calls.append(1))
    assert list_unreached_parameters(model) == []
    assert len(stems) == len(calls) == 1


@pytest.mark.parametrize("family", FAMILIES)
def test_itsd_on_every_family(family):
    model = build_segmentor("BinarySegmentor", FAMILIES[family], "ITSDHead")
    assert model.compute_logits(ODD).shape == (2, 1, 77, 101)
    assert list_unreached_parameters(model) == []


def create_hrnet_stage(branches, block="BASIC"):
    return dict(
        num_modules=1,
        num_branches=branches,
        block=block,
        num_blocks=(1,) * branches,
        num_channels=(8, 16, 32, 64)[:branches],
    )


UNSPLITTABLE = {
    "hrnet": (
        dict(
            type="HRNet",
            extra={
                f"stage{n}": create_hrnet_stage(n, "BASIC" if n > 1 else "BOTTLENECK") for n in (1, 2, 3, 4)
            },
        ),
        None,
    ),
    "vit": (
        dict(
            type="VisionTransformer",
            img_size=64,
            embed_dims=32,
            num_layers=4,
            num_heads=2,
            out_indices=(0, 1, 2, 3),
        ),
        dict(type="MultiLevelNeck", in_channels=[32] * 4, out_channels=32, scales=[4, 2, 1, 0.5]),
    ),
}


@pytest.mark.parametrize("name", UNSPLITTABLE)
def test_unsplittable_backbones_say_so_and_take_itsd(name):
    backbone, neck = UNSPLITTABLE[name]
    with pytest.raises(InputError, match="cannot be split.*Use ITSDHead"):
        build_segmentor(backbone=backbone)
    model = build_segmentor("BinarySegmentor", backbone, "ITSDHead", neck=neck)
    assert model.compute_logits(ODD).shape == (2, 1, 77, 101)
    assert list_unreached_parameters(model) == []


def test_timm_classifiers_file_loads_through_mmsegs_backbone_type(tmp_path):
    classifier = timm.create_model("convnext_atto")
    save_file(classifier.state_dict(), tmp_path / "model.safetensors")
    init_cfg = dict(type="Pretrained", checkpoint=str(tmp_path / "model.safetensors"))
    model = build_segmentor(backbone=dict(type="TIMMBackbone", model_name="convnext_atto", init_cfg=init_cfg))
    model.init_weights()
    assert torch.equal(
        model.backbone.branch.timm_model.stages_3.downsample[1].weight,
        classifier.stages[3].downsample[1].weight,
    )


def test_weights_that_fail_to_load_are_an_error(tmp_path):
    torch.save({"conv1.weight": torch.zeros(8, 3, 7, 7)}, tmp_path / "part.pth")
    for source in (tmp_path / "part.pth", tmp_path / "absent.pth", "timm/not-in-the-offline-cache"):
        with pytest.raises(InputError, match="pretrained weights"):
            build_segmentor(pretrained=str(source)).init_weights()


def test_gate_is_no_state_of_the_module():
    model = build_segmentor(backbone=FAMILIES["timm-convnext_atto"])
    images = [ODD[:1], ODD[1:]] * 4
    with torch.no_grad():
        expected = [model.compute_logits(image) for image in images]
    for logits, alone in zip(map_in_threads(model.compute_logits, images, 4), expected):
        torch.testing.assert_close(logits, alone)


def test_checkpointing_keeps_the_gates_gradient():
    gradients = []
    for checkpointed in (False, True):
        model = build_segmentor(backbone=FAMILIES["timm-convnext_atto"])
        if checkpointed:
            turn_on_activation_checkpointing(model, "backbone.branch.timm_model.stages_2")
        model.loss(*create_random_batch())["decode.loss_bce"].backward()
        gradients.append(model.attention.kernel.grad)
    torch.testing.assert_close(*gradients)


def test_timms_own_statistics_unless_the_config_has_others():
    backbone = dict(type="TimmFeatures", model_name="tf_mobilenetv3_small_minimal_100")
    config = dict(type="CPD", backbone=backbone, decode_head=dict(type="CPDHead"))
    own = build_model(dict(config, data_preprocessor=dict(type="BatchPreprocessor"))).data_preprocessor
    assert own.mean.flatten().tolist() == own.std.flatten().tolist() == [127.5] * 3
    assert build_segmentor(backbone=backbone).data_preprocessor.mean.flatten().tolist() == [120] * 3


def test_vits_weights_load_at_another_size(tmp_path):
    options = dict(model_name="vit_tiny_patch16_224", depth=2)
    classifier = timm.create_model(**options)
    classifier.pos_embed.data[:, 1:] = 0.25
    save_file(classifier.state_dict(), tmp_path / "vit.safetensors")
    backbone = dict(type="TimmFeatures", img_size=64, out_indices=(0, 1), **options)
    model = build_segmentor("BinarySegmentor", backbone, pretrained=str(tmp_path / "vit.safetensors"))
    model.init_weights()
    embedding = model.backbone.timm_model.model.pos_embed
    assert torch.allclose(embedding[:, 1:], torch.full((1, 16, 192), 0.25))
    assert torch.equal(embedding[:, 0], classifier.pos_embed[:, 0])


def test_weights_from_a_url_cannot_run_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "hub"))
    (tmp_path / "bad.pth").write_bytes(b"cos\nmkdir\n(Vran\ntR.")
    upstream = upstream_backbone("resnet")
    torch.save(upstream.state_dict(), tmp_path / "good.pth")
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(InputError, match="pretrained weights"):
            build_segmentor(pretrained=f"{address}/bad.pth").init_weights()
        model = build_segmentor(pretrained=f"{address}/good.pth")
        model.init_weights()
        server.shutdown()
    assert not (tmp_path / "ran").exists() and torch.equal(
        model.backbone.trunk.conv1.weight, upstream.conv1.weight
    )
