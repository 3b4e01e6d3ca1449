"""What works, and what is rejected, on a Python that ONNX Runtime has no build for."""

import multiprocessing
import sys

import numpy as np
import pytest

from mmsod import InputError, Predictor
from tests.helpers import get_cli_error, get_pair_options, run_cli

EXPECTED_MESSAGE = "needs the package onnxruntime.*Python 3.14"


@pytest.fixture(autouse=True)
def hide_onnxruntime(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


def test_export_is_verified_in_openvino(checkpoint, export, shapes, tmp_path, capsys):
    run_cli("export", checkpoint, tmp_path / "model.onnx")
    assert "The float32 map is within" in capsys.readouterr().out
    image = shapes / "images/0000.jpg"
    np.testing.assert_array_equal(Predictor(tmp_path / "model.onnx")(image).map, Predictor(export)(image).map)


def test_int8_and_the_engine_name_the_package(checkpoint, export, shapes, tmp_path):
    message = get_cli_error(
        "export", checkpoint, tmp_path / "model.onnx", "--int8", *get_pair_options(shapes)
    )
    assert "--int8 needs the package onnxruntime" in message
    with pytest.raises(InputError, match=EXPECTED_MESSAGE):
        Predictor(export, engine="onnxruntime")


def test_forked_child_raises_instead_of_hanging(checkpoint, export, shapes, tmp_path):
    predictor = Predictor(export)

    def use_in_child():
        with pytest.raises(InputError, match=EXPECTED_MESSAGE):
            predictor(shapes / "images/0000.jpg")
        with pytest.raises(InputError, match=EXPECTED_MESSAGE):
            Predictor(export)
        assert "onnxruntime" in get_cli_error("pack", checkpoint, tmp_path / "model.safetensors")

    child = multiprocessing.get_context("fork").Process(target=use_in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
