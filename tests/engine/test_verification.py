"""Faulty graphs and compilers are detected, and training continues with the eager mode's weights."""

import random
import weakref

import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.optim import OptimWrapper

from mmsod.engine.forward_backward import CompiledPass, EagerPass, GraphedPass
from mmsod.engine.runner import should_sync_batch_norm
from mmsod.engine.step import DirectStep
from mmsod.models.targets import CONTOUR, MASK, compute_target_contour
from tests import fake_graphs
from tests.model_helpers import NARROW_RESNET, build_segmentor

SHALLOW_RESNET = dict(NARROW_RESNET, num_stages=2, strides=(1, 2), dilations=(1, 1), out_indices=(0, 1))


def create_batches(count=3):
    generator = torch.Generator().manual_seed(1)
    for index in range(count):
        mask = torch.zeros(2, 1, 32, 32, dtype=torch.uint8)
        mask[..., 4 + 2 * index : 20, 10:28] = 1
        targets = [(MASK, mask), (CONTOUR, compute_target_contour(mask, 255).byte())]
        images = torch.randint(128, (2, 3, 32, 32), generator=generator, dtype=torch.uint8) + 100 * mask
        # Spawned workers collate the targets in an order that depends on their hash seeds.
        yield dict(inputs=images, targets=dict(targets[:: (-1) ** index]))


def train_model(
    create_mode=None, dropout=0.2, resize_input=lambda model: None, after_step=lambda model: None
):
    """Return the state dict after three steps of an ITSD network, the next random draw, and the log."""
    model = build_segmentor("BinarySegmentor", SHALLOW_RESNET, dict(type="ITSDHead", adapter="conv")).train()
    stem_dropout = torch.nn.Dropout2d(dropout)
    model.backbone.maxpool.register_forward_hook(lambda module, inputs, output: stem_dropout(output))
    resize_input(model)
    wrapper = OptimWrapper(torch.optim.SGD(model.parameters(), 0.01))
    modes = [create_mode(model, wrapper)] if create_mode else []
    log = []
    step = DirectStep([*modes, EagerPass(model, wrapper)], wrapper, log.append)
    del modes
    random.seed(0)
    np.random.seed(0)
    for batch in create_batches():
        step(batch)
        after_step(model)
    return dict(model.state_dict(), next_draw=torch.rand(1)), "\n".join(log)


def create_graphed_pass(model, wrapper):
    return GraphedPass(EagerPass(model, wrapper))


def create_compiled_graph(model, wrapper):
    return GraphedPass(CompiledPass(model, wrapper))


def assert_matches_eager(state, **options):
    torch.testing.assert_close(state, train_model(**options)[0], atol=0, rtol=0)


def test_correct_graph_matches_targets_by_name_and_changes_no_state(monkeypatch):
    fake_graphs.install(monkeypatch)
    state, log = train_model(create_graphed_pass)
    assert log == "Execution mode: cuda_graph\nVerified cuda_graph against the eager pass at 32x32"
    assert_matches_eager(state)


class SwappedTargetsPass(GraphedPass):
    def __call__(self, batch):
        targets = {MASK: batch["targets"][CONTOUR], CONTOUR: batch["targets"][MASK]}
        return super().__call__(dict(batch, targets=targets))


class FrozenInputPass(GraphedPass):
    frozen_name = "['inputs']"

    def capture(self, batch):
        super().capture(batch)
        for graph in self._graphs.values():
            graph.inputs[self.frozen_name] = graph.inputs[self.frozen_name].clone()


class FrozenContourPass(FrozenInputPass):
    frozen_name = f"['targets']['{CONTOUR}']"


class StaleGradientsPass(GraphedPass):
    stale_indices = slice(None)

    def capture(self, batch):
        super().capture(batch)
        ((signature, graph),) = self._graphs.items()
        gradients = list(graph.gradients)
        gradients[self.stale_indices] = [gradient.clone() for gradient in gradients[self.stale_indices]]
        self._graphs[signature] = graph._replace(gradients=gradients)


class OneStaleGradientPass(StaleGradientsPass):
    stale_indices = slice(0, 1)


class FrozenBuffersPass(GraphedPass):
    def __call__(self, batch):
        running_mean = self.model.backbone.bn1.running_mean
        previous = running_mean.clone()
        losses = super().__call__(batch)
        running_mean.copy_(previous)
        return losses


@pytest.mark.parametrize(
    "faulty_type",
    [
        SwappedTargetsPass,
        FrozenInputPass,
        FrozenContourPass,
        StaleGradientsPass,
        OneStaleGradientPass,
        FrozenBuffersPass,
    ],
)
def test_faulty_graph_falls_back_to_eager(faulty_type, monkeypatch):
    fake_graphs.install(monkeypatch)
    state, log = train_model(lambda model, wrapper: faulty_type(EagerPass(model, wrapper)))
    assert "against the eager pass); falling back to eager" in log
    assert_matches_eager(state)


def test_compiled_code_may_draw_other_random_numbers(monkeypatch):
    def compile_with_other_draws(function, **options):
        return lambda *arguments: (torch.rand(7), function(*arguments))[1]

    fake_graphs.install(monkeypatch)
    monkeypatch.setattr("torch.compile", compile_with_other_draws)
    log = train_model(create_compiled_graph)[1]
    assert "Verified compiled_cuda_graph" in log and "failed" not in log


def test_miscompiled_loss_falls_back_to_eager(monkeypatch):
    def compile_wrongly(function, **options):
        return lambda *arguments: {name: 1.2 * loss for name, loss in function(*arguments).items()}

    fake_graphs.install(monkeypatch)
    monkeypatch.setattr("torch.compile", compile_wrongly)
    state, log = train_model(create_compiled_graph, dropout=0)
    assert "compiled_cuda_graph failed (the " in log
    assert_matches_eager(state, dropout=0)


def count_calls(module, output):
    module.call_count += 1
    return output * module.call_count


@pytest.mark.parametrize(
    ("transform_output", "reason"),
    [
        (lambda module, output: output * random.random(), "on the host, from random"),
        (lambda module, output: output * np.random.rand(), "on the host, from numpy.random"),
        (lambda module, output: output * 2 if output.mean() > 9 else output, "synchronizes with the host"),
        (count_calls, "modifies MaxPool2d.call_count"),
    ],
)
def test_host_dependent_network_is_not_captured(transform_output, reason, monkeypatch):
    def add_hook(model):
        model.backbone.maxpool.call_count = 0
        model.backbone.maxpool.register_forward_hook(
            lambda module, _, output: transform_output(module, output)
        )

    fake_graphs.install(monkeypatch)
    state, log = train_model(create_graphed_pass, resize_input=add_hook)
    assert f"{reason}); falling back to eager" in log
    assert_matches_eager(state, resize_input=add_hook)


@pytest.mark.parametrize(
    "modify_model",
    [lambda model: model.backbone.bn1.eval(), lambda model: model.backbone.conv1.requires_grad_(False)],
)
def test_change_between_steps_drops_the_graph(modify_model, monkeypatch):
    fake_graphs.install(monkeypatch)
    state, log = train_model(create_graphed_pass, after_step=modify_model)
    assert "changed after the capture); falling back to eager" in log
    assert_matches_eager(state, after_step=modify_model)


def test_failed_capture_is_freed_before_the_fallback_runs(monkeypatch):
    references, live_counts = [], []

    def capture_then_run_out_of_memory(function, reset):
        reset()
        losses, gradients = function()
        references.extend(map(weakref.ref, [losses["loss"], gradients[0]]))
        raise torch.OutOfMemoryError("CUDA out of memory")

    def create_mode(model, wrapper):
        mode = create_graphed_pass(model, wrapper)
        mode_references.append(weakref.ref(mode))
        return mode

    def count_live_references(module, inputs):
        if references:
            live_counts.append(sum(reference() is not None for reference in references + mode_references))

    mode_references = []
    fake_graphs.install(monkeypatch, capture_then_run_out_of_memory)
    train_model(
        create_mode,
        resize_input=lambda model: model.backbone.register_forward_pre_hook(count_live_references),
    )
    assert live_counts == [0, 0, 0]


@pytest.mark.parametrize(
    ("batch_size", "sync_bn", "expected"),
    [(7, None, True), (8, None, False), (8, True, True), (2, False, False)],
)
def test_batch_norm_is_synchronized_for_small_batches(batch_size, sync_bn, expected):
    config = Config(dict(train_dataloader=dict(batch_size=batch_size), sync_bn=sync_bn))
    assert should_sync_batch_norm(config) is expected
