"""Each step's losses and stop flags, read some steps late so that the host never waits for the device."""

from collections import deque
from typing import Any, NamedTuple

import torch
from mmengine.dist import all_reduce
from torch import Tensor


class Report(NamedTuple):
    step: int
    losses: dict[str, Tensor]
    diverged: bool
    signalled: bool


class ReportQueue:
    def __init__(self) -> None:
        self._in_flight: deque[tuple[int, list[str], Tensor, Any]] = deque()

    def push_report(self, step: int, losses: dict[str, Tensor], signalled: bool) -> None:
        loss = losses["loss"].detach().float()
        # One small exchange lets all ranks stop at the same step.
        flags = torch.stack([1 - loss.isfinite().float(), torch.full_like(loss, signalled)])
        all_reduce(flags, "max")
        values = torch.stack([*(value.detach().float() for value in losses.values()), *flags])
        on_host = values.to("cpu", non_blocking=True)
        event = torch.cuda.current_stream().record_event() if values.is_cuda else None
        self._in_flight.append((step, list(losses), on_host, event))

    def pop_reports(self, max_pending: int) -> list[Report]:
        """All but the latest `max_pending`, oldest first."""
        reports = []
        while len(self._in_flight) > max_pending:
            step, names, values, event = self._in_flight.popleft()
            if event:
                event.synchronize()
            *losses, diverged, signalled = values.clone()
            reports.append(Report(step, dict(zip(names, losses)), bool(diverged), bool(signalled)))
        return reports
