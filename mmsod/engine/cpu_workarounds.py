"""Changes to a model that avoid faulty or slow CPU kernels, and leave its outputs the same."""

from functools import partial

from torch import Tensor, nn


def subsample_before_narrow_convs(model: nn.Module) -> None:
    """Run each strided 1x1 convolution of under 16 channels as a plain one, on every nth pixel.

    On a CPU, their channels-last backward pass writes out of bounds, and so crashes or gives wrong gradients:
    https://github.com/uxlfoundation/oneDNN/issues/6035
    """
    for layer in model.modules():
        is_pointwise = isinstance(layer, nn.Conv2d) and (layer.kernel_size, layer.padding) == ((1, 1), (0, 0))
        if is_pointwise and layer.stride != (1, 1) and layer.in_channels < 16 * layer.groups:
            layer.register_forward_pre_hook(partial(_subsample_input, layer.stride))
            layer.stride = (1, 1)


def _subsample_input(stride: tuple[int, int], layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][..., :: stride[0], :: stride[1]]


def disable_fused_attention(model: nn.Module) -> None:
    """Make timm's attention layers use matrix products. torch's fused CPU kernel is slow in bfloat16."""
    for module in model.modules():
        if hasattr(module, "fused_attn"):
            module.fused_attn = False
