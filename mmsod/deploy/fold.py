"""Exact rewrites that make a trained model cheaper to run, or possible to export."""

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from mmsod.deploy.network import DeployedNetwork
from mmsod.models.decode_heads.cpd_head import CPDHead, LinearConv
from mmsod.models.ops import size_of


class MatrixPool(nn.Module):
    """Adaptive average pooling as two products. ONNX has it only for sizes that divide evenly."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size

    def forward(self, feature: Tensor) -> Tensor:
        height, width = size_of(feature)
        rows = _create_averaging_matrix(self.size[0], height, feature.device)
        columns = _create_averaging_matrix(self.size[1], width, feature.device)
        return rows @ feature @ columns.T


def _create_averaging_matrix(cells: int, pixels: int, device: torch.device) -> Tensor:
    """Made on the device, since a CUDA graph cannot capture a copy from the host."""
    cell = torch.arange(cells, device=device)[:, None]
    pixel = torch.arange(pixels, device=device)
    overlaps = ((pixel + 1) * cells > cell * pixels) & (pixel * cells < (cell + 1) * pixels)
    return overlaps.float() / overlaps.float().sum(1, keepdim=True)


@torch.no_grad()
def fold_network(network: DeployedNetwork, batch_norms: bool = True) -> None:
    """In place. The engines fold the backbone's batch norms themselves."""
    for name, module in list(network.named_modules()):
        if isinstance(module, LinearConv) and batch_norms:
            _fold_batch_norm(module)
        elif isinstance(module, VisionTransformer) and module.dynamic_img_size:
            _fix_position_embedding(module, network.spec.height, network.spec.width)
        elif isinstance(module, nn.AdaptiveAvgPool2d) and module.output_size not in (1, (1, 1)):
            size = module.output_size
            network.set_submodule(name, MatrixPool((size, size) if isinstance(size, int) else size))
    for head in [module for module in network.modules() if isinstance(module, CPDHead)]:
        _fold_classifier(head)


def _fold_batch_norm(layer: LinearConv) -> None:
    if isinstance(getattr(layer, "bn", None), nn.modules.batchnorm._BatchNorm):
        layer.conv = fuse_conv_bn_eval(layer.conv, layer.bn)
        del layer.bn


def _fix_position_embedding(vit: VisionTransformer, height: int, width: int) -> None:
    """Resample it once, to the deployed input size."""
    patch_height, patch_width = vit.patch_embed.patch_size
    padded = (height + -height % patch_height, width + -width % patch_width)
    vit.set_input_size(img_size=padded)
    # timm would export a resize even to the same size, which takes OpenVINO ten seconds to fold.
    vit.dynamic_img_size, vit.patch_embed.flatten = False, True


def _fold_classifier(head: CPDHead) -> None:
    """No activation separates the last 3x3 convolution from the 1x1 one, so they are one."""
    if isinstance(head.refine, LinearConv):
        _fold_batch_norm(head.refine)
    if isinstance(head.refine, LinearConv) and len(head.refine) == 1:
        refine, mix = head.refine.conv, head.conv_seg.weight.flatten(1)
        folded = nn.Conv2d(refine.in_channels, 1, 3, padding=1)
        folded.weight.copy_(torch.einsum("om,mihw->oihw", mix, refine.weight))
        folded.bias.copy_(mix @ refine.bias + head.conv_seg.bias)
        head.refine, head.conv_seg = nn.Identity(), folded
