"""Any of timm's feature extractors as a backbone."""

from collections.abc import Sequence
from typing import Any

import timm
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from timm.layers import PatchEmbed, resample_abs_pos_embed, to_2tuple
from torch import Tensor

from mmsod.models.ops import resize_to

_SIZE_OPTIONS = ("img_size", "patch_size", "window_size")


@MODELS.register_module()
class TimmFeatures(BaseModule):
    """Up to five levels, always as batch x channel x height x width, at any input size.

    MMSeg's `TIMMBackbone` passes Swin's channels-last features on as they are, and can ignore its
    weights silently. Here the segmentor's `pretrained` loads them.

    Args:
        model_name: A name from `timm.list_models(pretrained=True)`.
        frozen: Parameters whose names contain any of these are not trained.
        init_cfg: How to draw the starting weights, if none are loaded.
        timm_options: Passed to `timm.create_model`, such as `out_indices`, `img_size` or `drop_path_rate`.
    """

    def __init__(
        self, model_name: str, frozen: Sequence[str] = (), init_cfg: dict | None = None, **timm_options: Any
    ) -> None:
        super().__init__(init_cfg)
        self.model_name = model_name
        if model_name.startswith(("swin_", "swinv2_")):
            timm_options.setdefault("strict_img_size", False)
        self.timm_model = timm.create_model(model_name, features_only=True, **timm_options)
        if len(self.timm_model.feature_info.channels()) > 5:  # VGG's sixth level is only a pooling
            self.timm_model = timm.create_model(
                model_name, features_only=True, **{**timm_options, "out_indices": range(5)}
            )
        for module in self.timm_model.modules():
            if isinstance(module, PatchEmbed):
                module.dynamic_img_pad = True
        for name, parameter in self.timm_model.named_parameters():
            parameter.requires_grad_(not any(pattern in name for pattern in frozen))
        self.channels_last_levels = getattr(self.timm_model, "output_fmt", "NCHW") == "NHWC"

        defaults = self.timm_model.pretrained_cfg
        self.input_statistics = defaults["mean"], defaults["std"]
        input_size = timm_options.get("img_size") or defaults["input_size"][1:]
        takes_any_size = timm_options.get("dynamic_img_size") or not timm_options.get("strict_img_size", True)
        is_fixed = defaults.get("fixed_input_size") and not takes_any_size
        self.fixed_size = to_2tuple(input_size) if is_fixed else None
        self._size_options = {key: timm_options[key] for key in _SIZE_OPTIONS if key in timm_options}

    def download_weights(self) -> dict[str, Tensor]:
        """timm resamples what depends on the input size."""
        return timm.create_model(self.model_name, pretrained=True, **self._size_options).state_dict()

    def resample_tensor(self, key: str, stored: Tensor) -> Tensor:
        """A stored tensor of another shape: a ViT's position embedding is resampled to this grid."""
        if not key.endswith("model.pos_embed") or stored.ndim != 3:
            return stored
        vit = self.timm_model.model
        prefix_tokens = 0 if getattr(vit, "no_embed_class", False) else vit.num_prefix_tokens
        return resample_abs_pos_embed(stored, vit.patch_embed.grid_size, num_prefix_tokens=prefix_tokens)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        # The detection branch's copy is given a feature, not an image.
        if self.fixed_size and x.shape[1] == 3:
            x = resize_to(x, self.fixed_size)
        levels = self.timm_model(x)
        return tuple(level.permute(0, 3, 1, 2) if self.channels_last_levels else level for level in levels)
