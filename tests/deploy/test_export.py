import numpy as np
import onnx
import pytest
import torch

from mmsod import Predictor
from mmsod.checkpoint import read_checkpoint
from mmsod.deploy.export import export_network
from mmsod.deploy.fold import MatrixPool
from mmsod.deploy.network import DeployedNetwork
from mmsod.io.images import read_image, resize_image
from mmsod.io.packed import read_packed
from mmsod.paths import list_shipped_configs
from mmsod.utils.logits import sigmoid
from tests.helpers import get_cli_error, get_pair_options, read_pixels, run_cli, run_python
from tests.model_helpers import build_untrained

ONE_OF_EACH_TYPE_NAME = (
    "itsd_mobilenetv3_duts",
    "cpd_mit-b0_duts",
    "nldf-cpd-a_vgg16_duts",
    "cpd_tiny_demo",
    "cpd-modern_dinov2-s_duts",
)


def small_network(name):
    config, model = build_untrained(name)
    config.test_dataloader.dataset.pipeline[1]["scale"] = (96, 64)
    return DeployedNetwork(model, config)


@pytest.mark.parametrize(
    "name",
    [
        name if name in ONE_OF_EACH_TYPE_NAME else pytest.param(name, marks=pytest.mark.slow)
        for name in list_shipped_configs()
    ],
)
def test_configs_export_and_run_on_the_default_engine(name, tmp_path):
    network = small_network(name)
    export, difference = export_network(network)
    assert difference < 1e-3
    (tmp_path / "model.onnx").write_bytes(export)
    sample = network.spec.create_sample_batch()
    logits = Predictor(tmp_path / "model.onnx", precision="float32").runtime(sample)
    np.testing.assert_allclose(sigmoid(logits), network(torch.from_numpy(sample))[0].detach(), atol=2e-3)
    (tmp_path / "model.onnx").unlink()


def test_export_runs_with_onnx_runtime_alone(export, few_shapes, tmp_path):
    image = resize_image(read_image(few_shapes / "images/0000.jpg"), (96, 96))
    np.save(tmp_path / "in.npy", np.stack([image] * 3))
    run_python(
        "import os, sys, numpy; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; import onnxruntime\n"
        "session = onnxruntime.InferenceSession(open(sys.argv[1], 'rb').read())\n"
        "numpy.save('out.npy', session.run(['map'], {'photos': numpy.load('in.npy')})[0])",
        export,
        cwd=tmp_path,
    )
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npy"), [Predictor(export, precision="float32")(image).map] * 3, atol=1e-4
    )


def test_export_that_differs_is_not_written(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "mmsod.deploy.export.fold_network",
        lambda network, **_: network.model.decode_head.conv_seg.bias.data.add_(1),
    )
    assert "differs from PyTorch's" in get_cli_error("export", checkpoint, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_matrix_pooling_is_adaptive_pooling():
    feature = torch.randn(2, 3, 7, 2)
    assert torch.allclose(
        MatrixPool((3, 5))(feature), torch.nn.functional.adaptive_avg_pool2d(feature, (3, 5)), atol=1e-6
    )


def test_int8_export_keeps_the_scores(checkpoint, export, shapes, few_shapes, tmp_path, capsys):
    assert "--images" in get_cli_error("export", checkpoint, tmp_path / "int8.onnx", "--int8")
    run_cli("export", checkpoint, tmp_path / "int8.onnx", "--int8", *get_pair_options(shapes))
    report = capsys.readouterr().out
    assert "On 30 others, against your masks" in report and "openvino int8" in report
    image = few_shapes / "images/0000.jpg"
    for engine in ("openvino", "onnxruntime"):
        assert (
            np.abs(Predictor(tmp_path / "int8.onnx", engine)(image).map - Predictor(export)(image).map).mean()
            < 0.01
        )


@pytest.mark.parametrize("name", ["small.pth", "small.safetensors"])
def test_pack_keeps_the_predictions_and_drops_the_paths(name, checkpoint, shapes, tmp_path):
    small, again, image = tmp_path / name, tmp_path / "again.pth", shapes / "images/0000.jpg"
    run_cli("pack", checkpoint, small)
    run_cli("pack", small, again)
    assert small.stat().st_size < checkpoint.stat().st_size / 3
    assert shapes.name not in str(read_checkpoint(small)["meta"])
    packed, repacked, whole = (
        Predictor(path, "torch", "float32")(image).map for path in (small, again, checkpoint)
    )
    assert np.abs(packed - whole).mean() < 0.002
    np.testing.assert_allclose(repacked, packed, atol=1e-4)
    np.testing.assert_allclose(Predictor(small, precision="float32")(image).map, packed, atol=1e-4)


def test_packed_graph_holds_no_weights_and_no_paths(checkpoint, tmp_path):
    run_cli("pack", checkpoint, tmp_path / "model.safetensors")
    graph = read_packed(tmp_path / "model.safetensors").graph
    sizes = [len(tensor.raw_data) for tensor in onnx.load_from_string(graph).graph.initializer]
    assert len(sizes) > 100 and max(sizes) < 4 * 8192
    assert b".py" not in graph


def test_slide_mode_is_deployed(checkpoint, few_shapes, tmp_path):
    slide = ["model.test_cfg.mode=slide", "model.test_cfg.crop_size=(64,64)", "model.test_cfg.stride=(32,32)"]
    options = [
        *get_pair_options(few_shapes),
        "--work-dir",
        tmp_path,
        "--out",
        tmp_path,
        "--cfg-options",
        *slide,
    ]
    run_cli("test", "cpd_tiny_demo", checkpoint, *options)
    run_cli(
        "export", checkpoint, tmp_path / "slide.onnx", "--config", "cpd_tiny_demo", "--cfg-options", *slide
    )
    slid, whole = (
        Predictor(path, precision="float32")(few_shapes / "images/0000.jpg").map_bytes.astype(int)
        for path in (tmp_path / "slide.onnx", checkpoint)
    )
    assert np.abs(slid - read_pixels(tmp_path / "custom/0000.png")).max() <= 1 < np.abs(slid - whole).max()


def test_export_keeps_the_epsilon_of_a_flat_attention_map():
    network = small_network("cpd_tiny_demo")
    network.model.attention_head.conv_seg.bias.data.fill_(-200)
    assert export_network(network)[1] < 1e-3


def test_itsd_has_a_map_for_each_stream_and_level():
    maps = small_network("itsd_mobilenetv3_duts").model.compute_intermediate_maps(torch.randn(1, 3, 64, 64))
    assert set(maps) == {
        "final",
        *(f"{stream}_{level}" for stream in ("saliency", "contour") for level in range(1, 6)),
    }
