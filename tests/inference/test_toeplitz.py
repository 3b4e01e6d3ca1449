import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsod.inference.runtimes.toeplitz import apply_toeplitz
from mmsod.utils.runtimes import get_openvino_core, import_openvino


@settings(max_examples=15)
@given(
    st.integers(1, 40), st.integers(1, 40), st.integers(9, 32), st.sampled_from(["explicit", "same_upper"])
)
def test_rewritten_graph_matches_the_convolution(height, width, kernel_size, auto_pad):
    ops, random = import_openvino().opset13, np.random.default_rng(0)
    feature = random.random((1, 1, height, width), np.float32)
    kernel = random.random((1, 1, kernel_size, kernel_size), np.float32) / kernel_size**2
    padding = [kernel_size // 2] * 2
    parameter = ops.parameter(feature.shape, np.float32)
    node = ops.convolution(parameter, kernel, [1, 1], padding, padding, [1, 1], auto_pad)
    model = import_openvino().Model([node], [parameter])

    def compute_output():
        return get_openvino_core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feature)[
            0
        ]

    expected = compute_output()
    assert apply_toeplitz(model) == 1
    np.testing.assert_allclose(compute_output(), expected, atol=1e-5)
