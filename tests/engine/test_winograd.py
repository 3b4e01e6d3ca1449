import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsod.engine import winograd
from tests.helpers import read_scalars


@settings(max_examples=25)
@given(st.integers(1, 3), st.integers(1, 23), st.integers(1, 23), st.booleans(), st.integers(1, 40))
def test_outputs_and_gradients_match_the_direct_convolution(batch_size, height, width, has_bias, chunk_tiles):
    torch.manual_seed(0)
    direct = torch.nn.Conv2d(32, 40, 3, padding=1, bias=has_bias)
    layer = copy.deepcopy(direct)
    winograd.enable_winograd(layer)
    feature = torch.randn(batch_size, 32, height, width, requires_grad=True)
    gradient = torch.randn(batch_size, 40, height, width)
    results = []
    with pytest.MonkeyPatch.context() as patch:
        for name, value in dict(_MIN_TILE_COUNT=1, _CHUNK_BYTES=0, _MIN_CHUNK_TILES=chunk_tiles).items():
            patch.setattr(winograd, name, value)
        for module in (layer, direct):
            output = module(feature)
            function_name = output.grad_fn.name()
            output = output.relu_()
            results.append([output, *torch.autograd.grad(output, [feature, *module.parameters()], gradient)])
            assert ("Winograd" in function_name) == (module is layer)
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_training_gives_the_same_losses(train, tmp_path, monkeypatch):
    monkeypatch.setattr("mmsod.engine.runner.cpu_has_avx2", lambda: True)
    losses = {}
    for is_enabled in (True, False):
        options = [f"tuning.winograd={is_enabled}", "tuning.precision=float32", "holdout=0"]
        train("default_hooks = dict(logger=dict(interval=1))", *options, steps=3)
        directory = (tmp_path / "run").rename(tmp_path / str(is_enabled))
        losses[is_enabled] = [row["loss"] for row in read_scalars(directory)]
    assert losses[True] == pytest.approx(losses[False], rel=1e-2)
