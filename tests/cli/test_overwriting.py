"""Edited outputs, other people's files, interrupted runs and damaged caches."""

import signal
import sys
import time
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from mmsod import Predictor
from mmsod.io.provenance import Ownership, ProvenanceTag, get_ownership
from mmsod.io.video_writer import write_video
from mmsod.io.videos import Frame
from tests.engine.processes import start_process
from tests.helpers import create_disc, get_cli_error, paint_mask, run_cli, run_python, save_image


def write_clip(path, frame_count):
    duration = Fraction(1, 10)
    frames = (Frame(paint_mask(create_disc()), index * duration, duration) for index in range(frame_count))
    write_video(path, frames, ProvenanceTag())


@pytest.mark.parametrize("format", ["png", "jpg", "webp", "mp4", "webm"])
def test_edited_output_is_kept_and_read_as_input(format, export, tmp_path, capsys):
    is_video = format in ("mp4", "webm")
    source, output = tmp_path / ("in.mp4" if is_video else "in.png"), tmp_path / f"out/result.{format}"
    write_clip(source, 2) if is_video else save_image(source, paint_mask(create_disc()))
    command = ["predict", source, "--model", export, "-o", output]
    run_cli(*command)
    run_cli(*command)
    assert get_ownership(output) is Ownership.UNEDITED
    if not is_video:
        Image.open(output).verify()  # a PNG's chunk checksums

    # Editors keep the metadata, so the tag stays in place.
    edited = output.read_bytes() + b"\0\0\0\x08free"
    output.write_bytes(edited)
    assert "1 failed" in get_cli_error(*command) and output.read_bytes() == edited
    assert "has been edited" in capsys.readouterr().err
    save_image(output.with_name("other.png"), paint_mask(create_disc()))
    run_cli("predict", output.parent, "--model", export, "-o", tmp_path / "next")
    assert capsys.readouterr().out.startswith("2 done")


def test_output_of_release_0_2_needs_overwrite(export, tmp_path, capsys):
    source, output = save_image(tmp_path / "in.png", paint_mask(create_disc())), tmp_path / "out.jpg"
    command = ["predict", source, "--model", export, "-o", output]
    tag = Predictor(export)(source).origin
    save_image(output, paint_mask(create_disc()), comment=f"mmsod:{tag.source}:{tag.settings};")
    assert "1 failed" in get_cli_error(*command) and "earlier release" in capsys.readouterr().err
    run_cli(*command, "--overwrite")
    assert get_ownership(output) is Ownership.UNEDITED


def test_commands_do_not_replace_other_files(checkpoint, few_shapes, tmp_path):
    image = few_shapes / "images/0000.jpg"
    commands = {
        "a.pth": ["pack", checkpoint],
        "a.safetensors": ["pack", checkpoint],
        "a.onnx": ["export", checkpoint],
        "b.pth": ["convert", "cpd_r50_duts", checkpoint],
        "a.png": ["inspect", checkpoint, image, "--out"],
        "b.png": ["check-data", few_shapes / "images", few_shapes / "masks", "--sheet"],
    }
    for name, command in commands.items():
        (tmp_path / name).write_bytes(b"the user's")
        assert "add --overwrite" in get_cli_error(*command, tmp_path / name)
        assert (tmp_path / name).read_bytes() == b"the user's"
    for name in ("a.pth", "b.png"):
        run_cli(*commands[name], tmp_path / name, "--overwrite")
        run_cli(*commands[name], tmp_path / name)

    (tmp_path / "scores.meta.json").write_text("{}")
    score_command = ["score", few_shapes / "masks", "--masks", few_shapes / "masks"]
    assert "scores.meta.json" in get_cli_error(*score_command, "--json", tmp_path / "scores.json")


def test_sigterm_leaves_no_partial_files(export, tmp_path):
    write_clip(tmp_path / "long.mp4", 3000)
    command = [sys.executable, "-m", "mmsod", "predict", tmp_path / "long.mp4", "--model", export]
    with start_process([*command, "--output=cutout", "-o", tmp_path / "out"], tmp_path / "log") as process:
        while not list(tmp_path.glob("out/.partial-*/*.png")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 128 + signal.SIGTERM
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize("pattern", ["*.blob", "spec.json"])
def test_damaged_cache_entry_is_rebuilt(pattern, export, tmp_path, monkeypatch):
    monkeypatch.setenv("MMSOD_CACHE", str(tmp_path))
    expected = Predictor(export)(paint_mask(create_disc())).map
    (path,) = tmp_path.glob(f"*/{pattern}")
    content = bytearray(path.read_bytes())
    quarter = len(content) // 4
    content[quarter : 2 * quarter] = bytes(quarter)
    path.write_bytes(content)
    np.testing.assert_array_equal(Predictor(export)(paint_mask(create_disc())).map, expected)
    assert path.read_bytes() != content


def test_openvino_converter_is_imported_on_use(export):
    code = "import sys, types, mmsod; mmsod.Predictor(sys.argv[1]); import openvino\n"
    code += "assert 'openvino_telemetry' not in sys.modules\n"
    code += "sys.modules['openvino.tools.ovc'] = types.SimpleNamespace(convert_model='stub')\n"
    assert run_python(code + "print(openvino.convert_model)", export).strip() == "stub"
