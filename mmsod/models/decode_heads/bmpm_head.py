"""The decoder of BMPM: bi-directional message passing (Zhang et al., CVPR 2018).

https://openaccess.thecvf.com/content_cvpr_2018/papers/Zhang_A_Bi-Directional_Message_CVPR_2018_paper.pdf
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.ops import conv, conv_relu, resize_to, size_of

_DILATIONS = (1, 3, 5, 7)


class MessageChain(nn.Module):
    """Passes a gated message from each level to the next, in the order given."""

    def __init__(self, levels: int, channels: int) -> None:
        super().__init__()
        self.own = nn.ModuleList(conv_relu(channels, channels) for _ in range(levels))
        self.messages = nn.ModuleList(conv_relu(channels, channels) for _ in range(levels - 1))
        self.gates = nn.ModuleList(conv(channels, channels) for _ in range(levels - 1))

    def forward(self, contexts: Sequence[Tensor]) -> list[Tensor]:
        states = [self.own[0](contexts[0])]
        for sender, receiver in enumerate(contexts[1:]):
            message = self.messages[sender](states[-1]) * self.gates[sender](contexts[sender]).sigmoid()
            states.append(self.own[sender + 1](receiver) + resize_to(message, size_of(receiver)))
        return states


@MODELS.register_module()
class BMPMHead(BinaryHead):
    """Dilated context features, a message chain in each direction, and scores summed from the deepest.

    Args:
        in_channels: The channels of each level, finest first.
        channels: The channels of the context features and the messages.
        kwargs: Those of `BinaryHead`.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 128, **kwargs: Any) -> None:
        kwargs.setdefault("init_cfg", dict(type="Normal", layer="Conv2d", std=0.01))
        super().__init__(in_channels, channels, **kwargs)
        del self.conv_seg
        self.contexts = nn.ModuleList(
            nn.ModuleList(conv_relu(level, channels // len(_DILATIONS), dilation=rate) for rate in _DILATIONS)
            for level in in_channels
        )
        self.to_deeper = MessageChain(len(in_channels), channels)
        self.to_finer = MessageChain(len(in_channels), channels)
        self.scores = nn.ModuleList(
            nn.Sequential(
                conv_relu(2 * channels, channels),
                conv_relu(channels, channels // 2),
                conv(channels // 2, 1, 1),
            )
            for _ in in_channels
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        contexts = [
            torch.cat([branch(level) for branch in branches], dim=1)
            for branches, level in zip(self.contexts, self._transform_inputs(inputs))
        ]
        from_finer = self.to_deeper(contexts)
        from_deeper = self.to_finer(contexts[::-1])[::-1]
        joined = [torch.cat(pair, dim=1) for pair in zip(from_finer, from_deeper)]
        *finer, logits = [score(level) for score, level in zip(self.scores, joined)]
        for score in reversed(finer):
            logits = score + resize_to(logits, size_of(score))
        return logits
