import os
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from mmsod.io.videos import read_frames
from tests.helpers import create_disc, get_cli_error, paint_mask, read_directory, read_pixels, run_cli

COLOR = (40, 220, 30)


def write_clip(path, milliseconds, audio=0, size=(160, 120), matrix="ITU601", tags=(), **container):
    """A gliding disc, with frames at those times and a tone of `audio` seconds."""
    codecs = dict(webm=("libvpx-vp9", "libopus"), wmv=("libx264", "wmav2"), mts=("libx264", "ac3"))
    image_codec, audio_codec = codecs.get(path.rpartition(".")[2], ("libx264", "aac"))
    with av.open(path, "w", options=container) as output:
        image = output.add_stream(image_codec, 25, options=dict(crf="10", bf="0"))
        image.width, image.height = size
        image.codec_context.time_base = Fraction(1, 1000)
        for name, value in dict(tags).items():
            setattr(image.codec_context, name, value)
        tone = output.add_stream(audio_codec, 48_000, layout="mono", bit_rate=64_000) if audio else None
        for time, across in zip(milliseconds, np.linspace(0.4, 0.6, len(milliseconds))):
            frame = av.VideoFrame.from_ndarray(paint_mask(create_disc(size, across), COLOR))
            planes = frame.reformat(format="yuv420p", dst_colorspace=matrix).to_ndarray()
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            output.mux(image.encode(frame))
        output.mux(image.encode())
        if tone:
            samples = av.AudioFrame.from_ndarray(
                np.float32([np.sin(np.arange(48_000 * audio) / 20)]), "fltp", "mono"
            )
            samples.sample_rate, samples.pts = 48_000, 0
            output.mux([*tone.encode(samples), *tone.encode()])


def read_frame_times(path):
    with av.open(str(path)) as container:
        return [round(1000 * frame.time) for frame in container.decode(video=0)]


def get_audio_duration(path):
    with av.open(path) as container:
        return sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0))


@pytest.fixture
def predict(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, run=run_cli: run("predict", *line.split(), "--model", export)


@pytest.mark.parametrize(
    ("source", "target", "codec"),
    [("a.mp4", "b.mp4", "h264"), ("a.webm", "b.mp4", "h264"), ("a.mkv", "b.webm", "vp9")],
)
def test_frame_times_and_audio_are_kept(source, target, codec, predict, tmp_path):
    times = [0, 40, 87, 120, 300, 333]
    write_clip(source, times, audio=1)
    predict(f"{source} --background white -o {target}")
    assert (
        read_frame_times(target) == pytest.approx(read_frame_times(source), abs=8)
        and len(read_frame_times(target)) == 6
    )
    assert get_audio_duration(target) == pytest.approx(1, abs=0.05)
    with av.open(target) as container:
        assert container.streams.video[0].codec_context.name == codec
    content = (tmp_path / target).read_bytes()
    assert codec == "vp9" or content.index(b"moov") < content.index(b"mdat")


@pytest.mark.parametrize("suffix", ["wmv", "mts", "flv", "3gp"])
def test_cameras_clip_starts_at_once_with_its_audio(suffix, predict):
    running_clock = dict(output_ts_offset="7") if suffix in ("mts", "flv") else {}
    write_clip(f"a.{suffix}", range(0, 1000, 40), audio=1, **running_clock)
    predict(f"a.{suffix} --background white -o b.mp4")
    assert read_frame_times("b.mp4") == pytest.approx(list(range(0, 1000, 40)), abs=100)
    assert get_audio_duration("b.mp4") == pytest.approx(1, abs=0.1)
    with av.open("b.mp4") as container:
        assert container.duration / 1e6 == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("size", "matrix", "tags"),
    [((160, 120), "ITU601", {}), ((1280, 720), "ITU709", {}), ((160, 120), "ITU709", dict(colorspace=1))],
)
def test_colors_stay_as_players_show_them(size, matrix, tags, predict, tmp_path):
    write_clip("a.mp4", [0, 40], size=size, matrix=matrix, tags=tags)
    predict("a.mp4 --background white -o b.mp4")
    for name in ("a.mp4", "b.mp4"):
        pixels = next(read_frames(tmp_path / name)).pixels
        assert pixels[size[1] // 2, size[0] * 2 // 5].tolist() == pytest.approx(COLOR, abs=4)


def test_wide_pixels_and_rotations(tmp_path):
    path = tmp_path / "a.mp4"
    write_clip(str(path), [0], size=(120, 120), tags=dict(sample_aspect_ratio=Fraction(4, 3)))
    assert next(read_frames(path)).pixels.shape == (120, 160, 3)
    write_clip(str(path), [0])
    content = bytearray(path.read_bytes())
    matrix = content.rindex(b"tkhd") + 44
    content[matrix : matrix + 20] = (np.array([0, 1, 0, -1, 0]) << 16).astype(">i4").tobytes()
    path.write_bytes(content)
    shown = next(read_frames(path)).pixels[..., 1] > 170
    assert np.mean(shown == np.rot90(create_disc(across=0.4), -1)) > 0.99


def test_webm_keeps_alpha(predict):
    write_clip("a.mp4", [0, 40])
    predict("a.mp4 --output cutout --format webm -o out")
    with av.open("out/a.webm") as container:
        decoder = av.CodecContext.create("libvpx-vp9", "r")  # FFmpeg's own decoder drops it
        alpha = decoder.decode(next(container.demux(video=0)))[0].to_ndarray(format="rgba")[..., 3]
    assert np.mean((alpha > 127) == create_disc(across=0.4)) > 0.98


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
def test_animations_are_videos(suffix, predict, tmp_path):
    first, *rest = (Image.fromarray(paint_mask(create_disc(across=across))) for across in (0.3, 0.5, 0.7))
    first.save(f"a.{suffix}", save_all=True, append_images=rest, duration=[100, 200, 100])
    predict(f"a.{suffix} --background white -o out")
    predict(f"a.{suffix} --output cutout -o out")
    assert read_frame_times("out/a.mp4") == [0, 100, 300]
    assert np.mean((read_pixels("out/a.frames/000002.png")[..., 3] > 127) == create_disc(across=0.7)) > 0.98


def test_no_directory_mixes_two_clips(predict, tmp_path):
    write_clip("a.mp4", range(0, 200, 40))
    predict("a.mp4 --output cutout -o out")
    longer = read_directory(tmp_path / "out")
    write_clip("a.mp4", [0, 40])
    predict("a.mp4 --output cutout -o out", get_cli_error)
    assert read_directory(tmp_path / "out") == longer and len(longer) == 5
    predict("a.mp4 --output cutout -o out --overwrite")
    assert sorted(read_directory(tmp_path / "out")) == ["a.frames/000000.png", "a.frames/000001.png"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", dict(movflags="faststart")),
        ("a.mp4", dict(movflags="frag_keyframe+empty_moov")),
        ("a.mkv", {}),
        ("a.webm", dict(live="1")),
        ("a.wmv", {}),
    ],
)
def test_truncated_clip_is_named(name, options, predict, capsys):
    write_clip(name, range(0, 1000, 40), **options)
    assert len(read_frame_times(name)) == 25
    os.truncate(name, os.path.getsize(name) * 9 // 10)
    predict(f"{name} -o out", get_cli_error)
    assert f"{name}: truncated" in capsys.readouterr().err and not os.listdir("out")


def test_name_that_is_not_utf8(predict, tmp_path):
    write_clip("a.mp4", [0, 40])
    name = os.fsdecode(b"caf\xe9.mp4")
    os.rename("a.mp4", name)
    predict(f"{name} -o out")
    assert len(list(read_frames(tmp_path / "out" / name))) == 2
