"""Int8 exports on CPUs without VNNI, and exports that must not be written or read."""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from mmsod import InputError, Predictor
from mmsod.deploy.int8 import write_int8
from mmsod.inference.runtimes.int8_range import prevent_saturation
from mmsod.io.spec import ModelSpec
from mmsod.utils.runtimes import import_onnxruntime
from tests.helpers import get_cli_error, get_pair_options, run_python


def get_max_weight(export):
    arrays = map(onnx.numpy_helper.to_array, onnx.load_from_string(export).graph.initializer)
    return max(np.abs(array.astype(int)).max() for array in arrays if array.dtype == np.int8)


@pytest.mark.parametrize(("is_released", "max_weight"), [(False, 64), (True, 127)])
def test_int8_export_is_correct_without_vnni(is_released, max_weight, export, shapes, tmp_path, monkeypatch):
    import_onnxruntime()
    from onnxruntime import quantization

    def quantize_to_eight_bits(*arguments, quantize=quantization.quantize_static, **options):
        quantize(*arguments, **dict(options, reduce_range=False))

    if is_released:
        monkeypatch.setattr(quantization, "quantize_static", quantize_to_eight_bits)
    images, path = sorted(map(str, (shapes / "images").iterdir()))[:8], tmp_path / "int8.onnx"
    write_int8(export, path, images)
    assert get_max_weight(path.read_bytes()) == max_weight

    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    spec = ModelSpec.from_export(path.read_bytes(), path)
    assert get_max_weight(prevent_saturation(path.read_bytes(), spec)) == 64
    code = "import sys, numpy, mmsod\n"
    code += "engines = 'openvino', 'onnxruntime'\n"
    code += "maps = [mmsod.Predictor(sys.argv[1], engine)(sys.argv[2]).map for engine in engines]\n"
    run_python(code + "numpy.save(sys.argv[3], maps)", path, images[0], tmp_path / "maps.npy", env=os.environ)
    monkeypatch.undo()
    expected = Predictor(export, precision="float32")(images[0]).map
    assert np.abs(np.load(tmp_path / "maps.npy") - expected).mean(axis=(1, 2)).max() < 0.01


def test_collapsed_int8_export_is_not_written(checkpoint, few_shapes, tmp_path, monkeypatch):
    def write_broken_export(source, target, images):
        model = onnx.load(source)
        for tensor in model.graph.initializer:
            if len(tensor.dims) == 4:
                tensor.raw_data = bytes(len(tensor.raw_data))
        target.write_bytes(model.SerializeToString())

    monkeypatch.setattr("mmsod.deploy.int8.write_int8", write_broken_export)
    message = get_cli_error(
        "export", checkpoint, tmp_path / "int8.onnx", "--int8", *get_pair_options(few_shapes)
    )
    assert "int8 does not suit this model" in message and not (tmp_path / "int8.onnx").exists()


@pytest.mark.parametrize(
    ("change", "expected"),
    [(dict(tile_size=3), "'tile_size' is unknown"), (dict(format_version="1"), "malformed")],
)
def test_invalid_spec_gives_a_message(change, expected):
    fields = dataclasses.asdict(ModelSpec(8, 8, "bilinear", 0.5, 1, 1.0))
    with pytest.raises(InputError, match=expected):
        ModelSpec.from_json(json.dumps(fields | change), Path("model.onnx"))
