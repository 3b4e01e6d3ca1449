import os

import cv2
import numpy as np
import onnx
import pytest

from mmsod import Predictor
from mmsod.bundled_models import BUNDLED_MODELS
from mmsod.config import find_config
from mmsod.datasets.transforms import PasteIntoScene
from mmsod.io.packed import read_packed
from mmsod.io.spec import read_sample_image
from mmsod.paths import SAMPLE_IMAGE, find_model
from tests.helpers import (
    create_disc,
    get_pair_options,
    paint_mask,
    read_log,
    read_scalars,
    run_cli,
    run_python,
    save_image,
)


def test_size_and_compute():
    assert sum(find_model(name).stat().st_size for name in BUNDLED_MODELS) <= 85e6
    assert Predictor("saliency-fast").spec.gmacs <= 3 and Predictor("portrait").spec.gmacs <= 4.27


@pytest.mark.parametrize("name", ["saliency", "saliency-fast", "portrait"])
def test_bundled_models_find_the_person(name):
    mask = Predictor(name)(read_sample_image()).mask
    face, coat, wall = mask[160:280, 220:310], mask[500:580, 180:380], mask[20:250, 420:]
    assert face.all() and coat.mean() > 0.95 and not wall.any()


def test_portrait_takes_any_framing():
    wide = np.pad(read_sample_image(), ((0, 0), (0, 560), (0, 0)), "edge")
    mask = Predictor("portrait")(wide).mask
    assert mask[160:280, 220:310].all() and not mask[:350, 450:].any()


def test_shadow_finds_a_shadow():
    ground = cv2.GaussianBlur(np.random.default_rng(0).normal(170, 40, (300, 400)), (0, 0), 1)
    shade = cv2.GaussianBlur(np.float32(create_disc((400, 300), 0.3)), (0, 0), 2)[..., None]
    image = ground[..., None] * (1, 0.95, 0.85) * (1 - shade * (0.65, 0.6, 0.5))
    result = Predictor("shadow")(image.clip(0, 255).astype(np.uint8))
    assert np.mean(result.mask == create_disc((400, 300), 0.3)) > 0.97 and np.array_equal(
        result.alpha, result.map_bytes
    )


@pytest.mark.parametrize("name", ["saliency", "saliency-fast", "portrait"])
def test_image_with_no_object_gives_an_empty_map(name):
    noise = np.random.default_rng(0).normal(0, 2, (300, 400, 3))
    sky = np.linspace((70, 120, 220), (200, 220, 250), 300)[:, None] + noise
    for image in (sky.clip(0, 255).astype(np.uint8), read_sample_image()[:300, 400:]):
        assert Predictor(name)(image).map.mean() < 0.01


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_every_entry_point_gives_one_map(name):
    from mmseg.apis import MMSegInferencer, inference_model, init_model

    config, weights, image = str(find_config(name)), str(find_model(name)), str(SAMPLE_IMAGE)
    samples = [
        inference_model(init_model(config, weights, device="cpu"), image),
        MMSegInferencer(config, weights, device="cpu")(image, return_datasamples=True),
    ]
    expected = Predictor(name, precision="float32", refine=False)(image).map
    for sample in samples:
        np.testing.assert_allclose(sample.seg_logits.data[0], expected, atol=2e-3)


def test_first_prediction_imports_no_torch(tmp_path):
    code = "import sys, mmsod; mmsod.Predictor('portrait', device='cpu')(sys.argv[1]).cutout\n"
    code += "print('torch' in sys.modules)"
    assert run_python(code, SAMPLE_IMAGE, env=dict(os.environ, MMSOD_CACHE=str(tmp_path))) == "False\n"


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_fine_tuning_starts_from_the_bundled_model(name, few_shapes, tmp_path):
    options = [*get_pair_options(few_shapes), "--work-dir", tmp_path]
    run_cli(
        "train",
        f"finetune_{name}",
        *options,
        "--cfg-options",
        "train_cfg.max_iters=1",
        "batch_size=2",
        "resize.scale=(112,112)",
    )
    assert [row["step"] for row in read_scalars(tmp_path) if "loss" not in row] == [0, 1]
    assert f"Loaded {name}" in read_log(tmp_path)


def test_pasting_moves_the_image_with_its_mask(tmp_path):
    save_image(tmp_path / "scene.png", np.zeros((50, 90, 3), np.uint8))
    paste, fractions = PasteIntoScene(str(tmp_path), prob=1), []
    for seed in range(30):
        np.random.seed(seed)
        sample = paste(
            dict(img=paint_mask(create_disc(), (255, 255, 255)), gt_seg_map=create_disc().view(np.uint8))
        )
        assert np.mean((sample["img"][..., 0] > 110) == sample["gt_seg_map"]) > 0.99
        fractions.append(sample["gt_seg_map"].mean())
    assert min(fractions) == 0 and max(fractions) > 0.1


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_graph_resizes_no_constant(name):
    """OpenVINO takes ten seconds to fold the resize of a position embedding."""
    graph = onnx.load_from_string(read_packed(find_model(name)).graph).graph
    constants = {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.input and node.input[0] in constants and node.op_type in ("Reshape", "Transpose", "Slice"):
            constants.update(node.output)
    assert [node.name for node in graph.node if node.op_type == "Resize" and node.input[0] in constants] == []
