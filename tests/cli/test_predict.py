import io
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from mmsod import Predictor
from mmsod.data.synthetic import draw_pair
from mmsod.tasks import TASKS
from tests.helpers import get_cli_error, read_directory, read_pixels, run_cli, save_image

IMAGE, MASK = draw_pair(np.random.default_rng(11))


@pytest.fixture
def predict(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, run=run_cli: run("predict", *line.split(), "--model", export)


def list_outputs(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def test_predict_writes_each_output_type(predict, export, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    save_image(tmp_path / "a.b.png", IMAGE, icc_profile=profile)
    beach = save_image(tmp_path / "beach.png", IMAGE[::-1, :50])
    result = Predictor(export)(IMAGE)
    for options, expected in {
        "": result.map_bytes,
        "--output alpha": result.alpha,
        "--output mask": result.mask * 255,
        "--output overlay": result.overlay,
        "--background white": result.composite((255, 255, 255)),
        "--background blur": result.composite("blur"),
        "--background beach.png": result.composite(beach),
        "--output cutout": result.cutout,
    }.items():
        predict(f"a.b.png --out out {options}")
        assert np.array_equal(read_pixels("out/a.b.png"), expected), options
    assert Image.open("out/a.b.png").info["icc_profile"] == profile
    assert "not 'blur', a color or a file" in predict(
        "a.b.png --out out --background bech.png", get_cli_error
    )


def test_trees_are_kept_and_outputs_never_shared(predict, tmp_path):
    for name in ("in/a.jpg", "in/a.png", "in/sub/a.JPG", "in/._a.jpg", "x/b.jpg", "y/b.jpg"):
        save_image(tmp_path / name, IMAGE)
    predict("in x/b.jpg y/b.jpg --out out")
    assert list_outputs(tmp_path / "out") == [
        "a.jpg.png",
        "a.png.png",
        "b.jpg-2.png",
        "b.jpg.png",
        "sub/a.png",
    ]
    predict("x y --out both")
    assert list_outputs(tmp_path / "both") == ["x/b.png", "y/b.png"]


def test_predict_reports_corrupt_file_and_continues(predict, tmp_path, capsys):
    save_image(tmp_path / "in/good.jpg", IMAGE)
    for name in ("bad.jpg", "bad.mp4"):
        (tmp_path / "in" / name).write_text("not an image")
    assert "1 done, 0 skipped, 3 failed" in predict("in gone.jpg --out out", get_cli_error)
    errors = capsys.readouterr().err
    assert all(f"{name}: unreadable" in errors for name in ("in/bad.jpg", "in/bad.mp4", "gone.jpg"))
    assert list_outputs(tmp_path / "out") == ["good.png"]


def test_inputs_and_foreign_files_are_kept(predict, tmp_path):
    kept = [save_image(tmp_path / name, IMAGE) for name in ("in/a.png", "masks/a.png")]
    (tmp_path / "link").symlink_to("in")
    for line in (
        "in --out in --overwrite",
        "in --out link --overwrite",
        "in --out masks",
        "in --out masks --overwrite --background masks/a.png",
    ):
        predict(line, get_cli_error)
    assert all(np.array_equal(read_pixels(path), IMAGE) for path in kept)
    predict("in --out masks --overwrite")
    assert read_pixels(kept[1]).ndim == 2


def test_running_twice_into_the_input_directory(predict, tmp_path):
    save_image(tmp_path / "in/a.jpg", IMAGE)
    for _ in range(2):
        predict("in --out in/out")
    assert list_outputs(tmp_path / "in") == ["a.jpg", "out/a.png"]


def test_benchmark_reports_each_engine(export, capsys):
    run_cli("benchmark", export, "--seconds", 0.05)
    report = capsys.readouterr().out
    assert "GMACs at 96x96" in report and "(default)" in report and "onnxruntime float32" in report


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(
            st.integers(0, 2),
            st.sampled_from(["x/a.png", "y/a.png", "x/a.bmp"]),
            st.sampled_from(["png", "jpg", "webp"]),
        ),
        max_size=6,
    )
)
def test_no_file_is_ever_replaced_by_another_inputs_result(predict, tmp_path, runs):
    for directory in ("x", "y", "out"):
        shutil.rmtree(directory, ignore_errors=True)
    owners = {}
    for image, name, format in runs:
        save_image(tmp_path / name, IMAGE[: 50 + image])
        source = (image, name[-3:])
        is_own = owners.setdefault(format, source) == source
        predict(f"{name} --format {format} -o out", run_cli if is_own else get_cli_error)
        assert {path: len(read_pixels(f"out/a.{path}")) - 50 for path in owners} == {
            path: own[0] for path, own in owners.items()
        }
    assert not any(b"a.png" in content for content in read_directory(tmp_path / "out").values())


def test_image_of_the_same_name_keeps_the_first_ones_result(predict, tmp_path):
    save_image(tmp_path / "monday/a.png", IMAGE)
    save_image(tmp_path / "tuesday/a.png", IMAGE[:50])
    predict("monday --out out")
    predict("tuesday --out out", get_cli_error)
    assert read_pixels("out/a.png").shape == IMAGE.shape[:2]


def test_results_below_the_input_are_no_inputs(predict, tmp_path):
    save_image(tmp_path / "in/a.jpg", IMAGE)
    predict("in --out in/first --output cutout")
    predict("in --out in/second")
    assert list_outputs(tmp_path / "in") == ["a.jpg", "first/a.png", "second/a.png"]


def test_result_with_a_large_profile_is_recognized(predict, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile += np.random.default_rng(0).bytes(200_000)
    save_image(tmp_path / "a.jpg", IMAGE, icc_profile=profile)
    for options in ("--output cutout", "--background red --format jpg"):
        for _ in range(2):
            predict(f"a.jpg --out out {options}")
    assert [Image.open(f"out/a.{suffix}").info["icc_profile"] for suffix in ("png", "jpg")] == [profile] * 2


def test_transparent_pixels_are_not_exposed(predict, tmp_path):
    own_alpha = np.full_like(MASK, 255)
    own_alpha[::2] = 0
    save_image(tmp_path / "a.png", np.dstack([IMAGE, own_alpha]))
    predict("a.png --out out --output cutout")
    assert not read_pixels("out/a.png")[::2, :, 3].any()


def test_one_file_is_what_python_encodes(predict, export, tmp_path):
    result = Predictor(export)(save_image(tmp_path / "a.png", IMAGE))
    predict("a.png --output cutout --crop -o cut.webp")
    predict("a.png --background blur -o blurred.JPEG")
    assert (tmp_path / "cut.webp").read_bytes() == result.encode("cutout", "webp", crop=True)
    result.save(tmp_path / "saved.jpg", background="blur")
    result.save(stream := io.BytesIO(), format="jpeg", background="blur")
    assert (
        (tmp_path / "blurred.JPEG").read_bytes() == (tmp_path / "saved.jpg").read_bytes() == stream.getvalue()
    )

    _, _, width, height = cv2.boundingRect(result.alpha)
    margin = round(0.05 * max(width, height))
    assert Image.open("cut.webp").size == (width + 2 * margin, height + 2 * margin)
    assert "no transparency" in predict("a.png --output cutout -o a.jpg", get_cli_error)
    assert "is a still image" in predict("a.png -o a.mp4", get_cli_error) and "mmsod writes" in predict(
        "a.png -o a.gif", get_cli_error
    )


def test_threshold_changes_the_mask_and_empty_result_is_reported(predict, tmp_path, capsys):
    save_image(tmp_path / "a.png", IMAGE)
    save_image(tmp_path / "wall.png", np.full((90, 90, 3), 110, np.uint8))
    areas = []
    for threshold in (0.05, 0.5, 0.95):
        predict(f"a.png --output alpha --threshold {threshold} -o out")
        areas.append(read_pixels("out/a.png").sum())
    assert areas[0] > areas[1] > areas[2]
    predict("wall.png --output cutout -o out")
    assert "wall.png: no subject" in capsys.readouterr().err and not read_pixels("out/wall.png").any()


def test_interrupted_directory_is_continued(predict, tmp_path, capsys):
    for name in "ab":
        save_image(tmp_path / f"in/{name}.png", IMAGE)
    predict("in/a.png -o out")
    predict("in -o out --skip-existing")
    assert capsys.readouterr().out.splitlines()[-1].startswith("1 done, 1 skipped, 0 failed in")
    predict("in -o out --skip-existing --output cutout")
    assert read_pixels("out/a.png").shape[2] == 4


def test_predict_reads_stdin_and_writes_stdout(export, tmp_path):
    image = save_image(tmp_path / "a.png", IMAGE).read_bytes()
    command = [
        sys.executable,
        "-m",
        "mmsod",
        "predict",
        "-",
        "--model",
        export,
        "--output",
        "cutout",
        "-o",
        "-",
    ]
    result = subprocess.run(command, input=image, capture_output=True, check=True)
    assert result.stdout == Predictor(export)(image).encode("cutout") and b"1 done" in result.stderr


def test_help_names_the_models_and_gives_examples(capsys):
    with pytest.raises(SystemExit):
        run_cli("predict", "--help")
    shown = capsys.readouterr().out
    assert "cat photo.jpg | mmsod predict" in shown and all(task in shown for task in TASKS)
