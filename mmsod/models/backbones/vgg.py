"""VGG16 (Simonyan and Zisserman, 2015), which MMSegmentation lacks.

https://arxiv.org/abs/1409.1556
"""

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.models.ops import conv_relu

_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))


@MODELS.register_module()
class VGG16(BaseModule):
    """Five levels, from conv1_2 to conv5_3, with torchvision's key names.

    Args:
        pooling: 'max', or 'avg' as in CPD.
        init_cfg: How to draw the starting weights, if none are loaded.
    """

    def __init__(self, pooling: str = "max", init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg or dict(type="Kaiming", layer="Conv2d"))
        pool = {"max": nn.MaxPool2d, "avg": nn.AvgPool2d}[pooling]
        layers: list[nn.Module] = []
        self.level_ends = []
        in_channels = 3
        for channels, depth in _BLOCKS:
            if layers:
                layers.append(pool(2))
            for _ in range(depth):
                layers.extend(conv_relu(in_channels, channels))
                in_channels = channels
            self.level_ends.append(len(layers) - 1)
        self.features = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        levels = []
        for index, layer in enumerate(self.features):
            x = layer(x)
            if index in self.level_ends:
                levels.append(x)
        return tuple(levels)
