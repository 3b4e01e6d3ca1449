import dataclasses
import errno
import io
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mmsod import Predictor
from mmsod.data.synthetic import draw_pair
from mmsod.deploy.network import load_network
from mmsod.errors import InputError
from mmsod.inference.cache import MAX_ENTRIES, ModelCache
from mmsod.inference.prediction import Prediction
from mmsod.inference.runtimes.pytorch import TorchRuntime
from mmsod.inference.runtimes.upsampling import upsample_logits
from tests import fake_graphs
from tests.engine.processes import start_process
from tests.helpers import (
    get_pair_options,
    read_directory,
    read_pixels,
    run_cli,
    run_python,
    save_image,
    save_with_orientation,
)

IMAGE, MASK = draw_pair(np.random.default_rng(11))


@pytest.fixture(scope="module")
def predictor(export):
    return Predictor(export)


def test_parity_from_file_to_mask(checkpoint, export, few_shapes, tmp_path):
    run_cli(
        "test",
        "cpd_tiny_demo",
        checkpoint,
        *get_pair_options(few_shapes),
        "--work-dir",
        tmp_path,
        "--out",
        tmp_path,
    )
    images = sorted((few_shapes / "images").iterdir())
    for model, engine in (
        (checkpoint, "openvino"),
        (checkpoint, "torch"),
        (export, "openvino"),
        (export, "onnxruntime"),
    ):
        float32_predictor, fast = (
            Predictor(model, engine, precision)(images) for precision in ("float32", "auto")
        )
        for image, float32_result, fast_result in zip(images, float32_predictor, fast, strict=True):
            tested = read_pixels(tmp_path / "custom" / f"{image.stem}.png").astype(int)
            assert np.abs(float32_result.map_bytes - tested).max() <= 1
            assert np.mean(fast_result.mask == (tested > 127)) > 0.997


def test_paths_images_arrays_and_lists(predictor, tmp_path):
    path = save_image(tmp_path / "a.png", IMAGE)
    expected = predictor(IMAGE)
    assert expected.map.shape == MASK.shape and np.mean(expected.mask == (MASK > 0)) > 0.95
    for result in predictor([path, str(path), Image.open(path), IMAGE]):
        assert np.array_equal(result.map, expected.map)
    assert predictor([]) == [] and predictor(IMAGE[:1, :1]).map.shape == (1, 1)
    with pytest.raises(InputError, match="uint8"):
        predictor(IMAGE / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(orientation, predictor, tmp_path):
    path = save_with_orientation(tmp_path / "a.png", IMAGE, orientation)
    for source in (path, Image.open(path)):
        assert np.array_equal(predictor(source).cutout, predictor(IMAGE).cutout)


def test_maps_are_never_normalized(predictor):
    assert predictor(np.full((90, 90, 3), 110, np.uint8)).map_bytes.max() < 128


def test_large_images_are_downsampled_with_antialiasing(predictor):
    stripes = np.zeros((960, 960, 3), np.uint8)
    stripes[:, ::5] = 250
    assert np.abs(predictor.spec.resize_input(stripes)[2:-2, 2:-2] - 50.0).max() < 8


def test_edges_of_large_images_follow_the_image():
    image, mask = draw_pair(np.random.default_rng(2), length=900)
    coarse = cv2.resize(
        np.where(mask, 8, -8).astype(np.float32), (48, 48), interpolation=cv2.INTER_NEAREST_EXACT
    )
    plain, refined = (
        np.mean((upsample_logits(coarse, image, refine) > 0) != (mask > 0)) for refine in (False, True)
    )
    assert refined < plain / 4


def test_cutouts_and_composites():
    alpha = np.zeros((20, 40), np.uint8)
    alpha[:, :5], alpha[:, 5] = 255, 64
    result = Prediction(np.full((20, 40, 3), (200, 100, 40), np.uint8), alpha / np.float32(255), matte=alpha)
    assert result.cutout[0, [0, 5, 6, 39]].tolist() == [
        [200, 100, 40, 255],
        [200, 100, 40, 64],
        [200, 100, 40, 0],
        [0, 0, 0, 0],
    ]
    for blue in ("#0000c8", (0, 0, 200), np.full((3, 3, 3), (0, 0, 200), np.uint8)):
        assert result.composite(blue)[0, [0, 5, 39]].tolist() == [[200, 100, 40], [50, 25, 160], [0, 0, 200]]
    assert result.overlay[0, 39].tolist() == [200, 100, 40] != result.overlay[0, 0].tolist()


def test_blurred_background_has_no_glow_of_the_subject():
    image = np.where(
        MASK[..., None], (255, 0, 0), np.random.default_rng(0).integers(0, 100, (*MASK.shape, 1))
    ).astype(np.uint8)
    blurred = Prediction(image, np.float32(MASK > 0)).composite("blur")
    assert np.array_equal(blurred[MASK > 0], image[MASK > 0])
    assert blurred[MASK == 0].std() < 8 and blurred[MASK == 0].max() < 100


def test_processes_share_a_cold_cache(export, tmp_path):
    save_image(tmp_path / "a.png", IMAGE)
    command = [sys.executable, "-m", "mmsod", "predict", "a.png", "--model", export, "--out"]
    environment = {**os.environ, "MMSOD_CACHE": str(tmp_path / "cache")}
    processes = [subprocess.Popen([*command, name], cwd=tmp_path, env=environment) for name in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert (
        len({(tmp_path / name / "a.png").read_bytes() for name in "abc"})
        == len(list(tmp_path.glob("cache/*/*.blob")))
        == 1
    )


def test_threads_that_start_together_on_a_warm_cache_do_not_deadlock(export, predictor):
    code = (
        "import sys, threading, numpy, mmsod\n"
        "runtime, barrier = mmsod.Predictor(sys.argv[1]).runtime, threading.Barrier(8)\n"
        "images = numpy.zeros((1, 96, 96, 3), 'uint8')\n"
        "run = lambda _: (barrier.wait(), runtime(images).tobytes())[1]\n"
        "print(len(set(mmsod.utils.parallel.map_in_threads(run, range(8), 8))))"
    )
    assert [run_python(code, export, timeout=60).strip() for _ in range(3)] == ["1"] * 3


def test_cache_is_never_stale_or_fatal(checkpoint, export, predictor, tmp_path, monkeypatch):
    monkeypatch.setenv("MMSOD_CACHE", str(tmp_path / "cache"))
    model, expected = Path(shutil.copy(export, tmp_path)), predictor(IMAGE).map
    Predictor(model)
    next(tmp_path.glob("cache/*/*.blob")).write_bytes(b"damaged")
    assert np.array_equal(Predictor(model)(IMAGE).map, expected)

    run_cli(
        "export",
        checkpoint,
        model,
        "--config",
        "cpd_tiny_demo",
        "--cfg-options",
        "model.test_cfg.output=attention",
    )
    assert np.abs(Predictor(model)(IMAGE).map - expected).max() > 0.05

    for number in range(MAX_ENTRIES + 2):
        with ModelCache(save_image(tmp_path / f"{number}.png", MASK)) as cache:
            cache.write("spec.json", b"{}")
    assert sum(path.is_dir() for path in (tmp_path / "cache").iterdir()) == MAX_ENTRIES
    monkeypatch.setenv("MMSOD_CACHE", str(model / "not a directory"))
    assert np.array_equal(Predictor(export)(IMAGE).map, expected)


def test_no_telemetry_and_no_change_of_settings(export, tmp_path):
    code = (
        "import sys, mmsod; [mmsod.Predictor(sys.argv[1], name) for name in ('openvino', 'onnxruntime')]\n"
        "print([name for name in sys.modules if 'telemetry' in name])"
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_"))}
    assert run_python(code, export, env={**environment, "HOME": str(tmp_path)}).strip() == "[]"
    assert not list(tmp_path.iterdir())


def test_bytes_and_files(predictor, tmp_path):
    path = save_image(tmp_path / "a.png", IMAGE)
    content, expected = path.read_bytes(), predictor(IMAGE).map
    with path.open("rb") as file:
        for source in (content, bytearray(content), memoryview(content), io.BytesIO(content), file):
            assert np.array_equal(predictor(source).map, expected)
        assert not file.closed


def test_invalid_sources_are_rejected(predictor, tmp_path):
    with open(save_image(tmp_path / "a.png", IMAGE)) as text:
        for source in (text, text.fileno(), [text.fileno()], None, b"", b"\0\1\2", {"a": 1}, 1.5, "a\0b"):
            with pytest.raises(InputError):
                predictor(source)
        assert os.fstat(text.fileno()).st_size


def test_pickled_predictor_gives_the_same_map(export):
    predictor = Predictor(export, refine=False, threshold=0.3)
    twin = pickle.loads(pickle.dumps(predictor))
    assert not twin.refine and np.array_equal(twin(IMAGE).mask, predictor(IMAGE).mask)


CHILDREN = """
import gc, multiprocessing, os, sys
import numpy as np
from mmsod import Predictor

def area(given=None):
    return int((given or predictor)([sys.argv[2]] * 2)[0].alpha.sum())

if __name__ == "__main__":
    dropped = Predictor(sys.argv[1])
    expected = area(dropped)
    del dropped
    gc.collect()
    predictor, unused = Predictor(sys.argv[1], throughput=True), Predictor(sys.argv[1], "onnxruntime")
    area(), area(unused)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        areas = pool.map(area, [None, None, predictor])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        areas += pool.map(area, [predictor])
    assert np.allclose(areas, expected, rtol=0.01)
    if not os.fork():
        assert np.isclose(area(), expected, rtol=0.01)
        del predictor, unused
        gc.collect()
        sys.exit(7)  # the interpreter's whole shutdown, as in gunicorn's workers
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 7 and np.isclose(area(), expected, rtol=0.01)
"""


@pytest.mark.parametrize("type_name", ["checkpoint", "export"])
def test_children_of_a_process_that_has_predicted(type_name, request, tmp_path):
    (tmp_path / "children.py").write_text(CHILDREN)
    image = save_image(tmp_path / "a.png", cv2.resize(IMAGE, (900, 800)))
    command = [sys.executable, tmp_path / "children.py", request.getfixturevalue(type_name), image]
    with start_process(
        command, tmp_path / "log", MMSOD_CACHE=str(tmp_path / "cold"), OMP_NUM_THREADS="2"
    ) as process:
        assert process.wait(120) == 0, (tmp_path / "log").read_text()


def test_broken_models_evict_nothing(export, tmp_path, monkeypatch):
    monkeypatch.setenv("MMSOD_CACHE", str(tmp_path / "cache"))
    Predictor(export)
    before = read_directory(tmp_path / "cache")
    for number in range(MAX_ENTRIES + 1):
        (tmp_path / f"{number}.onnx").write_text("no model")
        with pytest.raises(InputError, match="not an ONNX file"):
            Predictor(tmp_path / f"{number}.onnx")
    assert read_directory(tmp_path / "cache") == before


def test_cache_that_cannot_be_written_is_still_read(checkpoint, tmp_path, monkeypatch, capsys):
    def raise_os_error(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    Predictor(checkpoint)
    capsys.readouterr()
    for name in ("os.fsync", "filelock.BaseFileLock.acquire"):
        monkeypatch.setattr(name, raise_os_error)
    warm = Predictor(checkpoint)(IMAGE).map
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("MMSOD_CACHE", str(tmp_path))
    assert np.array_equal(Predictor(checkpoint)(IMAGE).map, warm)
    assert "at once" not in capsys.readouterr().err


@pytest.mark.parametrize("resample", ["bilinear", "lanczos"])
@pytest.mark.parametrize("refine", [False, True])
def test_resizing_on_the_device_gives_the_cpus_maps(resample, refine, checkpoint, monkeypatch):
    fake_graphs.install(monkeypatch)
    network = load_network(checkpoint)
    network.spec = dataclasses.replace(network.spec, resample=resample)
    runtime = TorchRuntime(network, force_float32=True, throughput=False)
    images = [
        IMAGE[..., ::-1],
        *(cv2.resize(IMAGE, size) for size in ((50, 37), (96, 96), (500, 310), (1300, 900))),
    ]
    expected = [runtime.compute_maps([image], refine)[0] for image in images]
    runtime.resizes_on_device, runtime.batch_size = True, 8
    runtime.capture_graphs()
    for probability_map, on_the_cpu in zip(runtime.compute_maps(images, refine), expected, strict=True):
        np.testing.assert_allclose(probability_map, on_the_cpu, atol=1 / 255)


def test_device_selection(checkpoint, few_shapes, tmp_path, monkeypatch, capsys):
    with pytest.raises(InputError, match="finds 0 GPU"):
        Predictor(checkpoint, device="cuda")
    monkeypatch.setattr("mmsod.inference.runtimes.factory.count_gpus", lambda: 1)
    run_cli("predict", few_shapes / "images", "--model", checkpoint, "-o", tmp_path / "out")
    assert "with openvino" in capsys.readouterr().out


def test_custom_matting_gives_the_alpha_channel(export, shapes):
    predictor = Predictor(export, matting=lambda image, probabilities, threshold: image[..., 0].copy())
    prediction = predictor(shapes / "images/0000.jpg")
    assert np.array_equal(prediction.cutout[..., 3], prediction.image[..., 0])
