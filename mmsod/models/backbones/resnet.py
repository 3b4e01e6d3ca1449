"""MMSegmentation's ResNet with its stem as a level, which ITSD reads."""

from mmseg.models import ResNet
from mmseg.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class ResNetWithStem(ResNet):
    """Five levels: the stem at stride 2, then every stage.

    Args:
        kwargs: Those of MMSeg's `ResNet`, such as `depth`, `norm_cfg` and `norm_eval`.
    """

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        levels = [self.stem(x) if self.deep_stem else self.relu(self.norm1(self.conv1(x)))]
        x = self.maxpool(levels[0])
        for name in self.res_layers:
            x = getattr(self, name)(x)
            levels.append(x)
        return tuple(levels)
