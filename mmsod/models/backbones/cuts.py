"""Turning a copy of a backbone into the part that follows one of its levels.

A cut replaces the layers up to that level with pass-throughs, so the copy's upstream `forward` takes the
level as its input. To add a family, register a function with `cut_through.register`.
"""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

from mmseg.models import MSCAN, PCPVT, MixVisionTransformer, SwinTransformer
from torch import Tensor, nn

from mmsod.models.backbones.probe import create_probe_image, trace_calls


class ToTokens(nn.Module):
    """Replaces a patch embedding: batch x pixels x channels, then the height and width."""

    def __init__(self, size_as_pair: bool = True) -> None:
        super().__init__()
        self.size_as_pair = size_as_pair

    def forward(self, feature: Tensor) -> tuple[Any, ...]:
        tokens, size = feature.flatten(2).transpose(1, 2), tuple(feature.shape[2:])
        return (tokens, size) if self.size_as_pair else (tokens, *size)


class ToChannelsLast(nn.Module):
    def forward(self, feature: Tensor) -> Tensor:
        return feature.permute(0, 2, 3, 1)


class DeferredNorm(nn.LayerNorm):
    """Swin's output norm, held back because the next stage needs the feature from before it."""

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens

    def normalize(self, feature: Tensor) -> Tensor:
        return super().forward(feature.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


@singledispatch
def cut_through(backbone: nn.Module, level: int) -> None:
    """CNNs and timm: whatever has finished running once the level exists becomes a pass-through."""
    levels, calls = trace_calls(backbone, create_probe_image())
    last = max(
        index
        for index, call in enumerate(calls)
        if isinstance(call.output, Tensor) and call.output.data_ptr() == levels[level].data_ptr()
    )
    done = {call.name for call in calls[: last + 1]} - {call.name for call in calls[last + 1 :]}
    for name in done:
        if not any(name.startswith(f"{other}.") for other in done):
            backbone.set_submodule(name, nn.Identity())
    if calls[last].output.shape != levels[level].shape:
        backbone.set_submodule(calls[last].name, ToChannelsLast())


@cut_through.register
def _cut_swin(backbone: SwinTransformer, level: int) -> None:
    last = sorted(backbone.out_indices)[level]
    backbone.patch_embed, backbone.drop_after_pos = ToTokens(), nn.Identity()
    if backbone.use_abs_pos_embed:
        backbone.use_abs_pos_embed = False
        del backbone.absolute_pos_embed
    for index, stage in enumerate(backbone.stages[i] for i in range(last + 1)):
        stage.blocks = nn.ModuleList()
        if index < last:
            stage.downsample = None
        backbone.num_features[index] = backbone.num_features[last]
        setattr(backbone, f"norm{index}", nn.Identity())


@cut_through.register
def _cut_mit(backbone: MixVisionTransformer, level: int) -> None:
    for index in range(sorted(backbone.out_indices)[level] + 1):
        backbone.layers[index] = nn.ModuleList([ToTokens(), nn.ModuleList(), nn.Identity()])


@cut_through.register
def _cut_mscan(backbone: MSCAN, level: int) -> None:
    for number in range(1, level + 2):
        setattr(backbone, f"patch_embed{number}", ToTokens(size_as_pair=False))
        setattr(backbone, f"block{number}", nn.ModuleList())
        setattr(backbone, f"norm{number}", nn.Identity())


@cut_through.register
def _cut_twins(backbone: PCPVT, level: int) -> None:
    for index in range(sorted(backbone.out_indices)[level] + 1):
        backbone.patch_embeds[index] = ToTokens()
        backbone.layers[index] = nn.ModuleList()
        backbone.position_encodings[index] = backbone.position_encoding_drops[index] = nn.Identity()
        if backbone.norm_after_stage:
            backbone.norm_list[index] = nn.Identity()


def defer_output_norm(backbone: nn.Module, level: int) -> str | None:
    """Make the level come out as the next stage sees it. Returns the held-back norm's name, if any."""
    if not isinstance(backbone, SwinTransformer):
        return None
    name = f"norm{sorted(backbone.out_indices)[level]}"
    upstream = getattr(backbone, name)
    setattr(backbone, name, DeferredNorm(upstream.normalized_shape, upstream.eps))
    return name


def drop_output_norms(backbone: nn.Module, unused_levels: Sequence[int]) -> None:
    """Swin's output norms are off the main path: an unused one gets no gradient, which stops DDP."""
    if isinstance(backbone, SwinTransformer):
        for level in unused_levels:
            setattr(backbone, f"norm{sorted(backbone.out_indices)[level]}", nn.Identity())
