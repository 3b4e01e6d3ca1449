"""Other projects' ONNX files, on stub graphs with their interfaces, and models from the hub."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from mmsod import InputError, Predictor
from mmsod.io.spec import read_sample_image
from mmsod.utils.logits import sigmoid
from mmsod.utils.runtimes import create_onnx_session
from tests.helpers import get_cli_error, read_pixels, run_cli, save_image

IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
WEIGHTS = np.float32([1.5, -1, 0.5])
CUSTOM_OPTIONS = "--size 48 32 --mean 0.1 0.2 0.3 --std 2 2 2 --output-type logits"


def write_stub(path, shape=(1, 3, 32, 48), has_sigmoid=True, opset=11, input_names=("logits",)):
    """A 1x1 convolution. A fixed batch size is a constant in the graph, as in traced networks."""
    nodes = [
        helper.make_node("Conv", [input_names[0], "weights"], ["side"]),
        helper.make_node("Reshape", ["side", "shape"], ["reshaped"]),
        helper.make_node("Sigmoid" if has_sigmoid else "Identity", ["reshaped"], ["map"]),
    ]
    constants = dict(weights=WEIGHTS.reshape(1, 3, 1, 1), shape=np.int64([shape[0] == 1, 1, 0, 0]))
    graph = helper.make_graph(
        nodes,
        "stub",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in input_names],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("map", "side")],
        [onnx.numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path)
    return path


@pytest.mark.parametrize(
    ("arguments", "stub", "size", "normalize"),
    [
        ("u2net", {}, (48, 32), lambda image: (image / image.max() - IMAGENET[0]) / IMAGENET[1]),
        ("isnet", dict(shape=("n", 3, "h", "w"), opset=13), (1024, 1024), lambda image: image / 255 - 0.5),
        (
            "birefnet",
            dict(has_sigmoid=False, opset=18),
            (48, 32),
            lambda image: (image / 255 - IMAGENET[0]) / IMAGENET[1],
        ),
        (
            f"custom {CUSTOM_OPTIONS}",
            dict(shape=(1, 3, "h", "w"), has_sigmoid=False),
            (48, 32),
            lambda image: (image / 255 - (0.1, 0.2, 0.3)) / 2,
        ),
    ],
)
def test_wrapped_model_gives_its_authors_map(arguments, stub, size, normalize, tmp_path):
    model_type, *options = arguments.split()
    run_cli("convert", model_type, write_stub(tmp_path / "in.onnx", **stub), tmp_path / "out.onnx", *options)
    for engine in ("openvino", "onnxruntime"):
        predictor = Predictor(tmp_path / "out.onnx", engine, "float32")
        image = predictor.spec.resize_input(read_sample_image() // 2)
        assert image.shape[1::-1] == size
        np.testing.assert_allclose(predictor(image).map, sigmoid(normalize(image) @ WEIGHTS), atol=1e-4)

    images = np.stack([image, image // 3])
    maps, logits = create_onnx_session((tmp_path / "out.onnx").read_bytes()).run(
        ["map", "logits"], dict(photos=images)
    )
    np.testing.assert_allclose(logits, [normalize(image) @ WEIGHTS for image in images], atol=1e-3)
    np.testing.assert_allclose(maps, sigmoid(logits), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "stub", "expected"),
    [
        ("u2net", dict(input_names=("image", "trimap")), "must have one float32 input"),
        ("u2net", dict(shape=(1, 32, 48, 3)), "got: FLOAT, 1x32x48x3"),
        ("u2net", dict(has_sigmoid=False), "holds logits and not probabilities"),
        ("sam", {}, "u2net, isnet, birefnet or custom"),
        ("custom", {}, "needs --output-type"),
        ("custom --output-type logits", dict(shape=(1, 3, "h", "w")), "the size must be given"),
        ("isnet --size 8 8", {}, "for the type custom"),
    ],
)
def test_invalid_conversion_names_the_reason(arguments, stub, expected, tmp_path):
    model_type, *options = arguments.split()
    source = write_stub(tmp_path / "in.onnx", **stub)
    assert expected in get_cli_error("convert", model_type, source, tmp_path / "out.onnx", *options)
    assert not (tmp_path / "out.onnx").exists()


def test_hub_model(export, tmp_path, monkeypatch, capsys):
    with pytest.raises(InputError, match="could not be downloaded"):  # the tests are offline
        Predictor("hf://user/repo/model.onnx")
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *name: {("user/repo", "onnx/model.onnx"): export}[name]
    )
    image = save_image(tmp_path / "a.png", read_sample_image())
    run_cli("predict", image, "--model", "hf://user/repo/onnx/model.onnx", "-o", tmp_path / "map.png")
    np.testing.assert_array_equal(read_pixels(tmp_path / "map.png"), Predictor(export)(image).map_bytes)
    with pytest.raises(SystemExit):
        run_cli("predict", image, "--model", "hf://user/repo/model.pth", "-o", tmp_path)
    assert "with a .safetensors or .onnx file" in capsys.readouterr().err
