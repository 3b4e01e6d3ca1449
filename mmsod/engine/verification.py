"""Checking a CUDA graph or compiled code against the eager pass, before training relies on it."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from mmsod.engine.forward_backward import CompiledPass, EagerPass, GraphedPass
from mmsod.utils.module_state import ModuleState

# What a pass computes: its losses, gradients and buffer updates, by category and name.
Outputs = dict[tuple[str, str], Tensor]

# Relative to a tensor's norm. Float32 convolutions use TF32 on a GPU.
_FLOAT32_TOLERANCE, _MIXED_TOLERANCE = 0.01, 0.05
# A tensor that is zero up to rounding is measured against this fraction of its category's mean norm.
_MIN_NORM_FRACTION = 0.1
_MAX_RERUN_COUNT, _VARIATION_FACTOR = 16, 4


class VerificationError(RuntimeError):
    """An execution mode's results differ from the eager pass's."""


def verify_pass(candidate: EagerPass | GraphedPass, batch: dict, is_mixed_precision: bool) -> bool:
    """Raise `VerificationError` unless `candidate` agrees with the eager pass on `batch`.

    Returns False if the eager results are not finite, as under a loss scale that is still too high. Nothing
    is verified then. The buffers and random generators end as they began.
    """
    uncaptured = candidate.uncaptured if isinstance(candidate, GraphedPass) else candidate
    eager = EagerPass(uncaptured.model, uncaptured.wrapper)
    tolerance = _MIXED_TOLERANCE if is_mixed_precision else _FLOAT32_TOLERANCE
    expected = _compute_outputs(eager, batch)
    if not torch.stack([tensor.isfinite().all() for tensor in expected.values()]).all():
        return False

    if isinstance(uncaptured, CompiledPass):
        compiled = _compute_outputs(uncaptured, batch)
        _compare_outputs(compiled, expected, _rerun_with_noise(eager, batch), tolerance)
        # The graph draws the random numbers of the code that it captured, so its check stays strict.
        expected = compiled
    if isinstance(candidate, GraphedPass):
        candidate.capture(batch)
        reruns = (_compute_outputs(uncaptured, batch) for _ in itertools.count())
        _compare_outputs(_compute_outputs(candidate, batch), expected, reruns, tolerance)
    return True


def _compute_outputs(run_pass: EagerPass | GraphedPass, batch: dict, seed: int | None = None) -> Outputs:
    state = ModuleState(run_pass.model)
    if seed is not None:
        torch.manual_seed(seed)
    outputs = {("loss", name): loss for name, loss in run_pass(batch).items()}
    for name, parameter in run_pass.model.named_parameters():
        if parameter.requires_grad:
            gradient = parameter.grad
            outputs["gradient", name] = torch.zeros_like(parameter) if gradient is None else gradient
    for name, (buffer, previous) in state.buffers.items():
        outputs["buffer", name] = (buffer.float() - previous.float()).where(buffer != previous, 0)
    copies = {key: tensor.to(torch.float32, copy=True) for key, tensor in outputs.items()}
    state.restore()
    return copies


def _rerun_with_noise(eager: EagerPass, batch: dict) -> Iterator[Outputs]:
    """Yield eager results with other dropout masks and other rounding errors, as compiled code has.

    The noise on the images is under one intensity level.
    """
    for seed in itertools.count():
        noise = torch.rand(batch["inputs"].shape, generator=torch.Generator().manual_seed(seed)) - 0.5
        yield _compute_outputs(eager, dict(batch, inputs=batch["inputs"] + noise), seed)


def _compare_outputs(actual: Outputs, expected: Outputs, reruns: Iterator[Outputs], tolerance: float) -> None:
    """Beyond `tolerance`, a tensor may differ only about as much as it does between `reruns`."""
    keys = list(expected)
    norms = torch.stack([tensor.norm() for tensor in expected.values()]).cpu()
    scales = norms.clone()
    for category in {key[0] for key in keys}:
        in_category = torch.tensor([key[0] == category for key in keys])
        scales[in_category] += _MIN_NORM_FRACTION * norms[in_category].mean()

    errors = _compute_distances(actual, expected).nan_to_num(torch.inf)
    variations = torch.zeros_like(errors)
    for rerun_count in itertools.count():
        excess = errors - tolerance * scales - _VARIATION_FACTOR * variations
        if excess.max() <= 0:
            return
        if rerun_count == _MAX_RERUN_COUNT:
            break
        variations = variations.fmax(_compute_distances(next(reruns), expected))

    relative_errors = (errors / scales).where(excess > 0, 0)
    category, name = keys[int(relative_errors.argmax())]
    raise VerificationError(
        f"the {category} {name!r} has a relative error of {relative_errors.max():.2g} against the eager pass"
    )


def _compute_distances(actual: Outputs, expected: Outputs) -> Tensor:
    return torch.stack([torch.dist(actual[key], tensor) for key, tensor in expected.items()]).cpu()
