"""The authors' way: the same network in eager float32 and NCHW, with nothing fused, skipped or folded."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from unittest import mock

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torchvision import transforms

from mmsod.config import load_config
from mmsod.data.pairs import Pair
from mmsod.deploy.loading import build_model
from mmsod.models.decode_heads import cpd_head, itsd_blocks
from mmsod.models.segmentors import CPD

NORMALIZE = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


class SeparateConvs(nn.ModuleList):
    """A context block's five 1x1 convolutions, one by one."""

    def forward(self, feature: Tensor) -> "SeparateConvs.Parts":
        return self.Parts(layer(feature) for layer in self)

    class Parts(list):
        def split(self, *args: object, **kwargs: object) -> list[Tensor]:
            return self


@contextmanager
def build_authors_network(name: str) -> Iterator[nn.Module]:
    model = build_model(load_config(name, {"model.pretrained": None}).model)
    for block in [module for module in model.modules() if isinstance(module, cpd_head.ContextBlock)]:
        shape = (block.reduce.conv.in_channels, block.channels, model.decode_head.norm_cfg, (1, 1))
        block.reduce = SeparateConvs(cpd_head.LinearConv(*shape) for _ in range(5))
    model.init_weights()
    model.eval()
    plain_operations = dict(
        channel_pool=lambda feature, group: (
            feature.unflatten(1, (-1, group)).max(2)[0] if group > 1 else feature
        ),
        conv_after_nearest=lambda feature, layer, size: layer(F.interpolate(feature, size)),
    )
    with ExitStack() as patches:
        for operation, replacement in plain_operations.items():
            patches.enter_context(mock.patch.object(itsd_blocks, operation, replacement))
        yield model


def run_authors_forward(model: nn.Module, inputs: Tensor) -> object:
    """ITSD's released network computes its side outputs at test time too."""
    return (
        model.compute_logits(inputs)
        if isinstance(model, CPD)
        else model.decode_head.forward_maps(model.extract_feat(inputs))
    )


def compute_authors_maps(
    model: nn.Module, images: Sequence[np.ndarray], side_output: int
) -> list[np.ndarray]:
    """From arrays to maps: torchvision's transforms, one batch, and each map upsampled on the device."""
    resize_input = transforms.Compose(
        [transforms.Resize((side_output, side_output)), transforms.ToTensor(), NORMALIZE]
    )
    batch = torch.stack([resize_input(Image.fromarray(image)) for image in images])
    outputs = run_authors_forward(model, batch.to(next(model.parameters()).device))
    logits = outputs["final"] if isinstance(outputs, dict) else outputs
    upsampled = (
        F.interpolate(branch_layers[None], image.shape[:2], mode="bilinear")
        for branch_layers, image in zip(logits, images)
    )
    return [branch_layers.sigmoid().cpu().numpy()[0, 0] for branch_layers in upsampled]


class AuthorsPairs(torch.utils.data.Dataset):
    """Pillow and torchvision transforms, to float32 tensors. ITSD adds a flip and the contour."""

    def __init__(self, pairs: Sequence[Pair], side_output: int, itsd: bool) -> None:
        self.pairs, self.itsd = pairs, itsd
        self.resize, self.to_tensor = transforms.Resize((side_output, side_output)), transforms.ToTensor()

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        pair = self.pairs[index]
        image, mask = (
            self.resize(Image.open(pair.image).convert("RGB")),
            self.resize(Image.open(pair.mask).convert("L")),
        )
        if not self.itsd:
            return NORMALIZE(self.to_tensor(image)), self.to_tensor(mask)
        if random.random() < 0.5:
            image, mask = transforms.functional.hflip(image), transforms.functional.hflip(mask)
        binary, square = np.float32(np.asarray(mask) > 127), np.ones((5, 5))
        contour = cv2.dilate(binary, square) - cv2.erode(binary, square)
        return NORMALIZE(self.to_tensor(image)), self.to_tensor(binary), self.to_tensor(contour)
