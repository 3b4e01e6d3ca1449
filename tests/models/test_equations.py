"""Values worked out from the papers' equations."""

from math import exp, log, tanh

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate2d

from mmsod.models import losses
from mmsod.models.attention import HolisticAttention
from mmsod.models.ops import channel_pool, conv, conv_after_nearest
from mmsod.models.targets import CONTOUR, MASK, stack_targets
from tests.model_helpers import build_segmentor, create_random_batch


def row(*values):
    return torch.tensor(values, dtype=torch.float32).view(1, 1, 1, -1)


LOGITS, TARGET = row(0.8, 0.4, 0.1, 0.9).logit(), row(1, 1, 0, 255)
CONTOURS = dict(contour=row(0, 1, 0, 255), contour_logits=row(0.25, 0.5, 0.75, 0.5).logit())


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (losses.SoftBCELoss(), -(log(0.8) + log(0.4) + log(0.9)) / 3),
        (losses.BalancedBCELoss(), -(log(0.8) + log(0.4)) / 4 - log(0.9) / 2),
        (losses.ContourLoss(), -(log(0.8) + 5 * log(0.4) + log(0.9)) / 3),
        (losses.ACTLoss(), -(2 * log(0.8) + 5 * log(0.4) + 4 * log(0.9)) / 3),
        (losses.FScoreLoss(), 1 - 1.3 * 1.2 / (0.3 * 2 + 1.3)),
        (losses.SoftIoULoss(loss_weight=2), 2 * (1 - 2.2 / 3.1)),
    ],
)
def test_losses_by_hand_ignoring_padding(loss, expected):
    with torch.autocast("cpu"):
        value = loss(LOGITS, TARGET, **CONTOURS)
    assert value.dtype == torch.float32 and value.item() == pytest.approx(expected, rel=1e-6)


def test_boundary_loss_by_hand():
    # Across a step of height h, the two pixels beside it have a Sobel magnitude of 4h.
    edge = tanh(2 * 4 * 0.2)
    value = losses.BoundaryOverlapLoss()(row(0.4, 0.4, 0.6, 0.6).logit(), row(0, 0, 1, 1))
    assert value.item() == pytest.approx(1 - 2 * (2 * edge + 1) / (2 * edge**2 + 2 + 1), abs=1e-5)


def test_act_weight_takes_no_gradient():
    guide, logits = (value.clone().requires_grad_() for value in (CONTOURS["contour_logits"], LOGITS))
    losses.ACTLoss()(logits, TARGET, contour=CONTOURS["contour"], contour_logits=guide).backward()
    assert guide.grad is None and logits.grad.flatten().tolist() == pytest.approx([-0.4 / 3, -1, 0.4 / 3, 0])


def test_itsds_total_loss():
    head = build_segmentor(
        "BinarySegmentor", dict(type="ResNetWithStem", depth=18, stem_channels=8, base_channels=8), "ITSDHead"
    ).decode_head
    targets = stack_targets(create_random_batch()[1])
    mask, contour = targets[MASK], targets[CONTOUR].float()
    maps = {"final": torch.randn_like(mask)}
    expected = 0
    for number, weight in zip(range(1, 6), (0.9, 0.7, 0.5, 0.3, 0.1)):
        cell = 2 ** (number - 1)
        mask_here, contour_here = (F.avg_pool2d(mask, cell) > 0.5).float(), F.max_pool2d(contour, cell)
        saliency, edges = maps[f"saliency_{number}"], maps[f"contour_{number}"] = torch.randn(
            2, *mask_here.shape
        )
        compute_pixel_weights = 1 + 4 * torch.maximum(edges.sigmoid(), contour_here)
        expected += weight * F.binary_cross_entropy(saliency.sigmoid(), mask_here, compute_pixel_weights)
        expected += weight * F.binary_cross_entropy(edges.sigmoid(), contour_here)
        if number == 1:
            expected += 1.5 * F.binary_cross_entropy(maps["final"].sigmoid(), mask, compute_pixel_weights)
    assert sum(head.loss_by_maps(maps, targets).values()).item() == pytest.approx(expected.item(), rel=1e-5)


def test_holistic_attention():
    saliency = torch.rand(2, 1, 20, 24) ** 4
    kernel = np.array(
        [[exp(-(x * x + y * y) / (2 * 5.3**2)) for x in range(-15, 16)] for y in range(-15, 16)]
    )
    attention = HolisticAttention()
    np.testing.assert_allclose(attention.kernel.detach()[0, 0], kernel / kernel.sum(), rtol=1e-4)
    for gate, initial in zip(attention(saliency).detach()[:, 0], saliency[:, 0].numpy()):
        blurred = correlate2d(initial, kernel / kernel.sum(), "same")
        np.testing.assert_allclose(
            gate, np.maximum((blurred - blurred.min()) / np.ptp(blurred), initial), atol=1e-5
        )


@given(st.integers(2, 40), st.integers(2, 40), st.integers(2, 32))
def test_attention_trains_with_the_blur_that_it_predicts_with(height, width, side):
    torch.manual_seed(0)
    attention, saliency = HolisticAttention(side), torch.rand(2, 1, height, width, requires_grad=True)
    attention.kernel.data = torch.rand(1, 1, side, side) / side**2
    upstream, results = torch.randn_like(saliency), []
    for training in (True, False):
        blurred = attention.train(training)._blur_map(saliency)
        results.append((blurred, *torch.autograd.grad(blurred, (saliency, attention.kernel), upstream)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_channel_pooling_takes_consecutive_channels():
    feature = torch.tensor([1.0, 5, 2, -7, -3, -4]).view(1, 6, 1, 1)
    assert channel_pool(feature, 2).flatten().tolist() == [5, 2, -3]
    assert channel_pool(feature, 3).flatten().tolist() == [5, -3]


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 1))
def test_conv_after_nearest_is_exact(height, width, odd):
    layer, feature, size = conv(3, 2), torch.randn(2, 3, height, width), (2 * height + odd, 2 * width)
    assert torch.allclose(
        conv_after_nearest(feature, layer, size), layer(F.interpolate(feature, size)), atol=1e-5
    )


def test_bfloat16_channel_pool_keeps_values_and_gradients():
    levels = torch.randint(-50, 50, (2, 8, 3, 3), generator=torch.Generator().manual_seed(0))
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        feature = levels.to(dtype).requires_grad_()
        pooled = channel_pool(feature, 2)
        results.append((pooled.float(), torch.autograd.grad(pooled.sum(), feature)[0].float()))
    torch.testing.assert_close(*results, atol=0, rtol=0)
