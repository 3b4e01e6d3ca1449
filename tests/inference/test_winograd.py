import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsod import Predictor
from mmsod.inference.runtimes.winograd import apply_winograd
from mmsod.io.spec import read_sample_image
from mmsod.utils.hardware import cpu_has_avx2
from mmsod.utils.runtimes import get_openvino_core, import_openvino
from tests.helpers import ROOT

pytestmark = pytest.mark.skipif(not cpu_has_avx2(), reason="the rewrite is applied on x86 only")


@settings(max_examples=12)
@given(st.integers(13, 70), st.integers(13, 70), st.sampled_from(["none", "bias", "residual"]), st.booleans())
def test_rewritten_graph_matches_the_direct_convolution(height, width, addend, has_relu):
    ops, random = import_openvino().opset13, np.random.default_rng(0)
    feature = random.standard_normal((1, 64, height, width), np.float32)
    kernels = random.standard_normal((64, 64, 3, 3), np.float32) / 24
    bias = random.standard_normal((1, 64, 1, 1), np.float32)
    expected = F.conv2d(torch.from_numpy(feature), torch.from_numpy(kernels), padding=1).numpy()

    parameter = ops.parameter(feature.shape, np.float32)
    node = ops.convolution(parameter, kernels, [1, 1], [1, 1], [1, 1], [1, 1])
    if addend != "none":
        node = ops.add(node, bias if addend == "bias" else parameter)
        expected += bias if addend == "bias" else feature
    if has_relu:
        node, expected = ops.relu(node), expected.clip(0)
    model = import_openvino().Model([node], [parameter])
    assert apply_winograd(model) == 1
    compiled = get_openvino_core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert np.abs(compiled(feature)[0] - expected).max() < 1e-4


@pytest.mark.parametrize("input_size", [None, (131, 77)])
def test_trained_model_matches_pytorch(input_size):
    model, image = ROOT / "tests/released/0.2/itsd.safetensors", read_sample_image()
    actual, expected = (
        Predictor(model, engine, "float32", input_size=input_size)(image).map
        for engine in ("openvino", "torch")
    )
    assert np.abs(actual - expected).max() < 1e-3
