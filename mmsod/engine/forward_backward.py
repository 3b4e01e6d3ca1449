"""The execution modes that take a batch from uint8 images to gradients. None waits for the device."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from mmengine.optim import OptimWrapper
from torch import Tensor, nn
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map

from mmsod.utils import cuda_graphs
from mmsod.utils.capture_checks import NotCapturableError, check_capturable
from mmsod.utils.module_state import ModuleState, ScalarAttributes

Losses = dict[str, Tensor]
# Each graph keeps its own inputs and gradients. A pipeline with variable sizes would exhaust the memory.
_MAX_GRAPH_COUNT = 8


def get_named_tensors(batch: dict) -> dict[str, Tensor]:
    """The order of a batch's targets differs between data workers, so only names identify them."""
    return {keystr(path): tensor for path, tensor in tree_flatten_with_path(batch)[0]}


def get_signature(batch: dict) -> frozenset:
    return frozenset((name, tensor.shape, tensor.dtype) for name, tensor in get_named_tensors(batch).items())


class EagerPass:
    """Normalization, the network, its losses and the backward pass."""

    name = "eager"

    def __init__(self, model: nn.Module, wrapper: OptimWrapper) -> None:
        self.model, self.wrapper = model, wrapper

    def __call__(self, batch: dict) -> Losses:
        self.model.zero_grad()
        return self.accumulate_gradients(batch)

    def accumulate_gradients(self, batch: dict) -> Losses:
        with self.wrapper.optim_context(self.model):
            data = self.model.data_preprocessor(batch, True)
            losses = self._get_loss_function()(data["inputs"], data["data_samples"])
        total, logged = self.model.parse_losses(losses)
        self.wrapper.backward(total)
        return {name: value.detach() for name, value in logged.items()}

    def _get_loss_function(self) -> Callable:
        return self.model.loss


class CompiledPass(EagerPass):
    """The same, with the network and its losses under `torch.compile`."""

    name = "compiled"
    _compiled_loss: Callable | None = None

    def _get_loss_function(self) -> Callable:
        self._compiled_loss = self._compiled_loss or torch.compile(self.model.loss, dynamic=False)
        return self._compiled_loss


class _Graph(NamedTuple):
    replay: Callable[[], None]
    inputs: dict[str, Tensor]
    losses: Losses
    gradients: list[Tensor | None]


class GraphedPass:
    """`uncaptured` as one CUDA graph for each batch signature. The losses are valid until the next call."""

    def __init__(self, uncaptured: EagerPass) -> None:
        self.uncaptured, self.model = uncaptured, uncaptured.model
        self.name = "compiled_cuda_graph" if isinstance(uncaptured, CompiledPass) else "cuda_graph"
        self._parameters = list(self.model.parameters())
        self._graphs: dict[frozenset, _Graph] = {}
        self._pool: cuda_graphs.GraphPool | None = None

    def __call__(self, batch: dict) -> Losses:
        graph = self._graphs[get_signature(batch)]
        self._check_constants()
        for name, tensor in get_named_tensors(batch).items():
            graph.inputs[name].copy_(tensor, non_blocking=True)
        graph.replay()
        for parameter, gradient in zip(self._parameters, graph.gradients):
            parameter.grad = gradient
        return graph.losses

    def _check_constants(self) -> None:
        """A hook can change a loss weight, a mode or the frozen layers at any step."""
        if attribute := self._attributes.find_changed():
            raise NotCapturableError(f"{attribute} changed after the capture")
        if self._trainable_flags != [parameter.requires_grad for parameter in self._parameters]:
            raise NotCapturableError("a parameter's requires_grad changed after the capture")

    def capture(self, batch: dict) -> None:
        """Capture a graph for batches of this signature. It reads none of the values in `batch`."""
        if get_signature(batch) in self._graphs:
            return
        if len(self._graphs) == _MAX_GRAPH_COUNT:
            raise NotCapturableError(f"the batches have more than {_MAX_GRAPH_COUNT} shapes")
        state = ModuleState(self.model)
        static_batch = _create_random_batch(batch, state.device)
        if self._pool is None:
            check_capturable(self.model, lambda: EagerPass(self.model, self.uncaptured.wrapper)(static_batch))
            self._pool = cuda_graphs.GraphPool(state.device)
            self._attributes = ScalarAttributes(self.model)
            self._trainable_flags = [parameter.requires_grad for parameter in self._parameters]

        def run_pass() -> tuple[Losses, list[Tensor | None]]:
            # Autocast's cache would keep casts from outside the graph.
            with torch.autocast(state.device.type, enabled=False, cache_enabled=False):
                losses = self.uncaptured.accumulate_gradients(static_batch)
            return losses, [parameter.grad for parameter in self._parameters]

        # With no gradients at the start, each replay overwrites them instead of accumulating.
        replay, (losses, gradients) = self._pool.capture(run_pass, self.model.zero_grad)
        replay()  # so that verification detects any output left over from an earlier replay
        state.restore()
        self._graphs[get_signature(batch)] = _Graph(
            replay, get_named_tensors(static_batch), losses, gradients
        )


def _create_random_batch(batch: dict, device: torch.device) -> dict:
    """Return a batch of this signature and memory layout, with noise for images and binary targets."""
    generator = torch.Generator().manual_seed(0)

    def create_tensor(template: Tensor) -> Tensor:
        value_count = 256 if template is batch["inputs"] else 2
        values = torch.randint(value_count, template.shape, generator=generator, dtype=torch.uint8)
        return torch.empty_like(template, device=device).copy_(values)

    return tree_map(create_tensor, batch)
