"""Gating the output of a norm that lies inside an upstream backbone's `forward`."""

from functools import partial

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmsod.models.ops import resize_to, size_of


class GatedNorm(nn.Module):
    """A norm, then the gate, for channels-first, channels-last and token layouts."""

    def __init__(self, norm: nn.Module, gate: Tensor, channels_last: bool) -> None:
        super().__init__()
        self.norm, self.gate, self.channels_last = norm, gate, channels_last

    def forward(self, feature: Tensor) -> Tensor:
        output = self.norm(feature)
        if not self.channels_last:
            return output * resize_to(self.gate, size_of(output))
        if output.ndim == 4:
            return output * resize_to(self.gate, size_of(output[..., 0])).permute(0, 2, 3, 1)
        return output * resize_to(self.gate, self._infer_token_grid(output)).flatten(1)[..., None]

    def _infer_token_grid(self, tokens: Tensor) -> tuple[int, int]:
        """Tokens do not record their grid: it is the gate's own, or half of it rounded either way."""
        height, width = size_of(self.gate)
        candidates = [(height, width), ((height + 1) // 2, (width + 1) // 2), (height // 2, width // 2)]
        return [grid for grid in candidates if grid[0] * grid[1] == tokens.shape[1]][0]


def copy_with_submodule(module: nn.Module, path: list[str], substitute: nn.Module) -> nn.Module:
    """A shallow copy for one call, with another submodule at `path`. It shares every weight.

    The module itself is untouched, so other threads and a checkpointed backward pass see no change.
    """
    if not path:
        return substitute
    child = copy_with_submodule(module._modules[path[0]], path[1:], substitute)
    shallow_copy = object.__new__(type(module))
    shallow_copy.__dict__.update(module.__dict__)
    shallow_copy.__dict__["_modules"] = {**module._modules, path[0]: child}
    if "forward" in module.__dict__:  # MMEngine's activation checkpointing, bound to the original
        unwrapped_forward = partial(type(module).forward, shallow_copy)
        shallow_copy.__dict__["forward"] = partial(checkpoint, unwrapped_forward, use_reentrant=False)
    return shallow_copy
