"""The interactive two-stream decoder (Zhou, Xie, Lai, Chen and Yang, CVPR 2020), as released.

https://openaccess.thecvf.com/content_CVPR_2020/papers/Zhou_Interactive_Two-Stream_Decoder_for_Accurate_and_Fast_Saliency_Detection_CVPR_2020_paper.pdf
"""

from collections.abc import Sequence
from typing import Any

from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.errors import InputError
from mmsod.models.decode_heads import itsd_blocks as blocks
from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.decode_heads.itsd_blocks import CHANNELS, HALF_CHANNELS, concat_channels, halve_channels
from mmsod.models.decode_heads.supervision import Maps, add_losses
from mmsod.models.losses import SoftBCELoss
from mmsod.models.ops import conv_relu, resize_to, size_of
from mmsod.models.targets import (
    CONTOUR,
    MASK,
    Targets,
    compute_target_contour,
    downsample_contour,
    downsample_mask,
)

# Deepest level first.
_DEPTHS = (3, 2, 2, 1, 1)
_SIDE_WEIGHTS = (0.1, 0.3, 0.5, 0.7, 0.9)
_FINAL_WEIGHT = 1.5


class Stage(nn.Module):
    """One level of both streams. Parts whose output nothing would read are not built."""

    def __init__(
        self, level: int, finest: bool, fusion: str | None, sides: Sequence[str], final_contour: bool
    ) -> None:
        super().__init__()
        self.fusion = fusion
        depth = _DEPTHS[level]
        link_is_read = "contour" in sides or (fusion == "b" and not finest)
        with_contour = fusion == "a" or link_is_read or final_contour
        linked = fusion == "b" and with_contour
        self.saliency = blocks.SaliencyBlock(depth, deepest=level == 0)
        self.contour = blocks.ContourBlock(depth) if with_contour else None
        self.common = conv_relu(CHANNELS, HALF_CHANNELS) if fusion == "a" else None
        self.saliency_link = conv_relu(CHANNELS, HALF_CHANNELS) if linked or "saliency" in sides else None
        self.contour_link = conv_relu(CHANNELS, HALF_CHANNELS) if link_is_read else None
        self.sides = nn.ModuleDict({stream: blocks.SideOutput() for stream in sides})

    def forward(self, encoded: Tensor, deeper: Maps, with_contour: bool) -> Maps:
        """The streams ('saliency', 'contour') and what each side output reads ('..._link')."""
        size = size_of(encoded)
        saliency = self.saliency(encoded, deeper.get("saliency"))
        if self.fusion == "b" and deeper:
            saliency = concat_channels(halve_channels(saliency), resize_to(deeper["contour_link"], size))
        state = {"saliency": saliency}
        if self.saliency_link is not None:
            state["saliency_link"] = self.saliency_link(saliency)
        if self.contour is None or not (with_contour or self.common is not None):
            return state

        contour = self.contour(deeper.get("contour", saliency), size)
        if self.common is None:
            contour = state["contour"] = concat_channels(halve_channels(contour), state["saliency_link"])
        else:
            common = self.common(concat_channels(halve_channels(saliency), halve_channels(contour)))
            state.update(
                saliency=concat_channels(halve_channels(saliency), common),
                contour=concat_channels(halve_channels(contour), common),
            )
        if self.contour_link is not None:
            state["contour_link"] = self.contour_link(contour)
        return state


@MODELS.register_module()
class ITSDHead(BinaryHead):
    """A saliency and a contour stream over two to five levels.

    Args:
        in_channels: The channels of each level, finest first.
        adapter: 'conv' takes any channel counts. 'pool' (VGG16) only pools, and needs multiples of 64.
        enlarge: Double the final map before its channel pooling, for a finest level below input size.
        fusion: The streams' exchange: 'b' (released), 'a' (one common block), or None (no contour stream).
        side_losses: The streams that are supervised at every level.
        final_contour: Also assemble and supervise a final contour map, as for the paper's Table 3.
        kwargs: Those of `BinaryHead`. The loss is `ACTLoss`, or `ContourLoss` where no contour is predicted.
    """

    test_time_gain = 2.0  # as in the authors' code

    def __init__(
        self,
        in_channels: Sequence[int],
        adapter: str = "conv",
        enlarge: bool = True,
        fusion: str | None = "b",
        side_losses: Sequence[str] = ("saliency", "contour"),
        final_contour: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("loss_decode", dict(type="ACTLoss" if "contour" in side_losses else "ContourLoss"))
        super().__init__(in_channels, CHANNELS, **kwargs)
        del self.conv_seg
        count = len(in_channels)
        if not 2 <= count <= len(_DEPTHS):
            raise InputError(f"ITSDHead takes two to five levels, got {count}: choose them with in_index")
        if adapter not in ("conv", "pool") or (adapter == "pool" and any(n % CHANNELS for n in in_channels)):
            raise InputError(f"adapter is 'conv', or 'pool' for multiples of {CHANNELS} channels")
        if fusion not in ("a", "b", None) or not set(side_losses) <= {"saliency", "contour"}:
            raise InputError("fusion is 'a', 'b' or None, and side_losses are from 'saliency' and 'contour'")
        if fusion is None and (final_contour or "contour" in side_losses):
            raise InputError("fusion=None has no contour stream: set side_losses=['saliency']")

        self.adapters = nn.ModuleList(blocks.Adapter(level, adapter == "conv") for level in in_channels)
        self.stages = nn.ModuleList(
            Stage(level, level == count - 1, fusion, side_losses, final_contour) for level in range(count)
        )
        self.final = blocks.FinalMap(count, enlarge)
        self.final_contour = blocks.FinalMap(count, enlarge) if final_contour else None
        self.loss_contour = SoftBCELoss()

    def init_weights(self) -> None:
        for block in self.modules():
            if isinstance(block, blocks.SaliencyBlock | blocks.ContourBlock):
                for layer in block.modules():
                    if isinstance(layer, nn.Conv2d):
                        nn.init.kaiming_normal_(layer.weight)
                        nn.init.zeros_(layer.bias)
        super().init_weights()

    def _run_stages(self, inputs: Sequence[Tensor], finest_contour: bool) -> list[Maps]:
        encoded = [adapter(level) for adapter, level in zip(self.adapters, self._transform_inputs(inputs))]
        states: list[Maps] = [{}]
        for stage, level in zip(self.stages, encoded[::-1]):
            states.append(stage(level, states[-1], finest_contour or len(states) < len(self.stages)))
        return states[1:]

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.final([state["saliency"] for state in self._run_stages(inputs, finest_contour=False)])

    def forward_maps(self, inputs: Sequence[Tensor]) -> Maps:
        """'final', and 'saliency_i' and 'contour_i' with i = 1 for the finest level, as in the paper."""
        states = self._run_stages(inputs, finest_contour=True)
        maps = {"final": self.final([state["saliency"] for state in states])}
        if self.final_contour is not None:
            maps["contour"] = self.final_contour([state["contour"] for state in states])
        for level, (stage, state) in enumerate(zip(self.stages, states)):
            for stream, side in stage.sides.items():
                maps[f"{stream}_{len(states) - level}"] = side(state[f"{stream}_link"])
        return maps

    def loss_by_maps(self, maps: Maps, targets: Targets) -> Maps:
        """Equation 13, with the released weights. Side outputs are scored at their own size."""
        mask = targets[MASK].float()
        contour = targets[CONTOUR].float() if CONTOUR in targets else self._find_contour(mask)
        losses: Maps = {}

        upsampled = {
            name: resize_to(maps[name].float(), size_of(mask), self.align_corners)
            for name in ("final", "contour", "contour_1")
            if name in maps
        }
        guide = upsampled.get("contour_1")
        add_losses(
            losses, self, upsampled["final"], mask, _FINAL_WEIGHT, contour=contour, contour_logits=guide
        )
        if "contour" in upsampled:
            self._add_contour_loss(losses, upsampled["contour"], contour, _FINAL_WEIGHT)

        for number in range(1, len(self.stages) + 1):
            sides = {stream: maps[f"{stream}_{number}"].float() for stream in self.stages[-number].sides}
            if sides:
                self._add_side_losses(losses, sides, mask, contour, _SIDE_WEIGHTS[len(self.stages) - number])
        return losses

    def _find_contour(self, mask: Tensor) -> Tensor:
        contour = compute_target_contour(mask, self.ignore_index)
        return contour.masked_fill(mask == self.ignore_index, self.ignore_index)

    def _add_side_losses(
        self, losses: Maps, sides: Maps, mask: Tensor, contour: Tensor, scale: float
    ) -> None:
        mask, contour = self._downsample_targets(mask, contour, size_of(next(iter(sides.values()))))
        edges = sides.get("contour")
        if "saliency" in sides:
            add_losses(losses, self, sides["saliency"], mask, scale, contour=contour, contour_logits=edges)
        if edges is not None:
            self._add_contour_loss(losses, edges, contour, scale)

    def _add_contour_loss(self, losses: Maps, logits: Tensor, contour: Tensor, scale: float) -> None:
        value = self.loss_contour(logits, contour, ignore_index=self.ignore_index)
        losses["loss_contour"] = losses.get("loss_contour", 0) + scale * value

    def _downsample_targets(
        self, mask: Tensor, contour: Tensor, size: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """The mask average-pooled and thresholded at 0.5, and the contour max-pooled."""
        if size_of(mask) == tuple(size):
            return mask, contour
        fraction = downsample_mask(mask, size, self.ignore_index)
        padding = fraction == self.ignore_index
        small_mask = (fraction > 0.5).float().masked_fill(padding, self.ignore_index)
        return small_mask, downsample_contour(contour, size).masked_fill(padding, self.ignore_index)
