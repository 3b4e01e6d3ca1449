"""The gates that turn CPD's initial saliency map into attention for the detection branch.

https://arxiv.org/abs/1904.08739
"""

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.models.ops import size_of


@MODELS.register_module()
class InitialAttention(nn.Identity):
    """The initial map as it is (CPD, Table 4). It takes no arguments."""


@MODELS.register_module()
class HolisticAttention(nn.Module):
    """Widens the map with a learned blur, so that missed edges still pass (CPD, equation 3).

    The defaults are those of the released networks; the paper says size 32 and sigma 4.

    Args:
        kernel_size: The length of the learned kernel.
        sigma: The width of the Gaussian that the kernel starts as.
    """

    def __init__(self, kernel_size: int = 31, sigma: float = 5.3) -> None:
        super().__init__()
        offsets = torch.arange(kernel_size) - (kernel_size - 1) / 2
        gaussian = torch.exp(-(offsets**2) / (2 * sigma**2))
        self.kernel = nn.Parameter((torch.outer(gaussian, gaussian) / gaussian.sum() ** 2)[None, None])

    def forward(self, saliency: Tensor) -> Tensor:
        # Min-max scaling magnifies rounding on flat maps, so this stays in float32.
        with torch.autocast(saliency.device.type, enabled=False):
            blurred = self._blur_map(saliency)
        low, high = blurred.amin((2, 3), keepdim=True), blurred.amax((2, 3), keepdim=True)
        return torch.maximum((blurred - low) / (high - low + 1e-8), saliency)

    def _blur_map(self, saliency: Tensor) -> Tensor:
        if not (self.training and saliency.device.type == "cpu"):
            return F.conv2d(saliency, self.kernel, padding="same")
        # The same by Fourier transform, whose backward pass on a CPU is a hundred times as fast.
        (height, width), length = size_of(saliency), self.kernel.shape[-1]
        padded = (height + length, width + length)
        spectrum = torch.fft.rfft2(saliency, padded) * torch.fft.rfft2(self.kernel.flip(2, 3), padded)
        margin = length // 2
        return torch.fft.irfft2(spectrum, padded)[..., margin : margin + height, margin : margin + width]
