"""A model as it is deployed: resized RGB uint8 values in, maps out."""

import os

import torch
from mmengine import Config, ConfigDict
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from mmsod.config_resolution import get_test_pipeline
from mmsod.deploy.loading import load_model
from mmsod.errors import InputError
from mmsod.io.spec import ModelSpec
from mmsod.models.ops import size_of
from mmsod.models.segmentors import BinarySegmentor
from mmsod.paths import find_model
from mmsod.tasks import get_config_task

_NON_GEOMETRIC_TRANSFORMS = (
    "LoadPhoto",
    "LoadImageFromFile",
    "LoadMask",
    "LoadAnnotations",
    "PackPair",
    "PackSegInputs",
)
_SIZE_TRANSFORMS = ("ResizePhoto", "Resize", "ResizeShortestEdge", "ResizeToMultiple", "Pad")


class DeployedNetwork(nn.Module):
    def __init__(
        self, model: nn.Module, config: ConfigDict, input_size: tuple[int, int] | None = None
    ) -> None:
        super().__init__()
        if model.out_channels != 1:
            raise InputError("only models with one output channel can be deployed")
        self.model = model
        (width, height), resample = _get_input_resize(config, input_size)
        counter = FlopCounterMode(display=False)
        with counter:
            self.forward(torch.zeros(1, height, width, 3, dtype=torch.uint8))
        self.spec = ModelSpec(
            width,
            height,
            resample,
            threshold=model.decode_head.threshold,
            parameters=sum(parameter.numel() for parameter in model.parameters()),
            gmacs=counter.get_total_flops() / 2e9,
            gain=model.logit_gain if isinstance(model, BinarySegmentor) else 1.0,
            task=get_config_task(config).name,
        )
        self.eval()

    def normalize(self, images: Tensor) -> Tensor:
        preprocessor = self.model.data_preprocessor
        inputs = images.float().permute(0, 3, 1, 2)
        if not preprocessor.channel_conversion:  # MMSeg's pipelines are BGR
            inputs = inputs.flip(1)
        return (inputs - preprocessor.mean) / preprocessor.std if hasattr(preprocessor, "mean") else inputs

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Batch x height x width x 3 uint8 values to the map and its logits, each batch x height x width."""
        inputs = self.normalize(images)
        shapes = dict(img_shape=size_of(inputs), ori_shape=size_of(inputs))
        logits = self.model.inference(inputs, [shapes])[:, 0]
        return logits.sigmoid(), logits


def _get_input_resize(config: ConfigDict, input_size: tuple[int, int] | None) -> tuple[tuple[int, int], str]:
    transforms = [
        transform
        for transform in get_test_pipeline(config)
        if transform["type"] not in _NON_GEOMETRIC_TRANSFORMS
    ]
    if others := [transform["type"] for transform in transforms if transform["type"] not in _SIZE_TRANSFORMS]:
        raise InputError(
            f"a deployed model only resizes its images, so {others[0]} must leave the test pipeline"
        )
    resize = transforms[0] if transforms else {}
    is_fixed = (
        len(transforms) == 1 and resize["type"] in ("ResizePhoto", "Resize") and not resize.get("keep_ratio")
    )
    if not (input_size or is_fixed):
        raise InputError(
            "deploying needs one fixed input size, and this model's test pipeline has none. Set `input_size`"
        )
    width, height = input_size or resize["scale"]
    return (width, height), resize.get("resample", "bilinear")


def load_network(
    checkpoint: str | os.PathLike, config: Config | None = None, input_size: tuple[int, int] | None = None
) -> DeployedNetwork:
    """`input_size` is (width, height), in place of the config's."""
    return DeployedNetwork(*load_model(find_model(checkpoint), config), input_size)
