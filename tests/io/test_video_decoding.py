"""Frames, timing and audio, against the `ffmpeg` program's own decoding."""

import json
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsod import InputError
from mmsod.io.provenance import ProvenanceTag
from mmsod.io.video_writer import list_dropped_streams, write_video
from mmsod.io.videos import read_frames
from tests.helpers import create_disc, paint_mask, save_image

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
TEST_SOURCE = "-f lavfi -i testsrc=size=64x48:rate={rate}:duration={seconds},geq=r=40+3*X:g=40+4*Y:b=100+2*N"
SINE = "-f lavfi -i sine=440:duration=1"
MATRICES = [(a, 0, 0, d) for a in (1, -1) for d in (1, -1)] + [(0, b, c, 0) for b in (1, -1) for c in (1, -1)]
ENCODINGS = [
    ("mp4", "libx264", "yuv420p"),
    ("mkv", "libx264", "yuv444p10le"),
    ("mov", "prores_ks", "yuv422p10le"),
    ("mts", "libx264", "yuvj420p"),
    ("avi", "mjpeg", "yuvj422p"),
    ("webm", "libvpx-vp9", "yuv420p"),
    ("flv", "flv", "yuv420p"),
    ("mkv", "ffv1", "gray"),
]


def run_ffmpeg(options, *paths):
    return subprocess.check_output(["ffmpeg", "-v", "error", "-y", *options.split(), *paths])


def create_clip(path, options="", rate=10, seconds=1):
    run_ffmpeg(f"{TEST_SOURCE.format(rate=rate, seconds=seconds)} {options}", path)
    return path


def probe_streams(path):
    command = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", path]
    return json.loads(subprocess.check_output(command))["streams"]


def copy_video(source):
    output = source.with_name("output.mp4")
    write_video(output, read_frames(source), ProvenanceTag(), audio_source=source)
    return output


def assert_output_matches_ffmpeg(source, frame_rate):
    decoded = [
        np.frombuffer(
            run_ffmpeg(f"-i {path} -fps_mode passthrough -pix_fmt rgb24 -f image2pipe -c:v ppm -"), "u1"
        )
        for path in (source, copy_video(source))
    ]
    assert bytes(decoded[0][:12]) == bytes(decoded[1][:12])  # the header, with the size
    assert np.abs(decoded[0].astype(int) - decoded[1]).mean() < 4
    times = [float(frame.time) for frame in read_frames(source.with_name("output.mp4"))]
    assert times == pytest.approx(np.arange(len(times)) / frame_rate, abs=0.002)


@pytest.mark.parametrize("matrix", MATRICES)
def test_display_matrix_is_applied_as_in_ffmpeg(matrix, tmp_path):
    path = create_clip(tmp_path / "clip.mp4", "-pix_fmt yuv420p", seconds=0.2)
    content = bytearray(path.read_bytes())
    a, b, c, d = (entry << 16 for entry in matrix)
    struct.pack_into(">9i", content, content.index(b"tkhd") + 44, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    path.write_bytes(content)
    assert_output_matches_ffmpeg(path, 10)


@settings(max_examples=16)
@given(st.sampled_from(ENCODINGS), st.sampled_from([10, 25, 30000 / 1001]), st.sampled_from([30_000, 90_000]))
def test_output_matches_ffmpeg_across_formats(encoding, frame_rate, timescale):
    suffix, codec, pixel_format = encoding
    options = f"-c:v {codec} -pix_fmt {pixel_format} -video_track_timescale {timescale}"
    with tempfile.TemporaryDirectory() as directory:
        path = create_clip(Path(directory, f"clip.{suffix}"), options, frame_rate, seconds=0.3)
        assert_output_matches_ffmpeg(path, frame_rate)


@pytest.mark.parametrize("audio_options", ["", f"{SINE} -c:a ac3", f"{SINE} -c:a aac"])
@pytest.mark.parametrize("second_start", [0, 500])
def test_concatenated_recordings_last_as_long_as_both(audio_options, second_start, tmp_path):
    parts = [
        create_clip(
            tmp_path / "part.ts", f"{audio_options} -c:v libx264 -output_ts_offset {start}"
        ).read_bytes()
        for start in (0, second_start)
    ]
    (tmp_path / "joined.mts").write_bytes(b"".join(parts))
    streams = probe_streams(copy_video(tmp_path / "joined.mts"))
    assert streams[0]["nb_frames"] == "20"
    assert [float(stream["duration"]) for stream in streams] == pytest.approx([2] * len(streams), abs=0.15)


def test_change_of_shape_is_letterboxed(tmp_path):
    parts = [
        create_clip(tmp_path / "part.ts", f"-c:v libx264 -s {size}").read_bytes()
        for size in ("64x48", "48x96")
    ]
    (tmp_path / "joined.mts").write_bytes(b"".join(parts))
    last_frame = list(read_frames(tmp_path / "joined.mts"))[-1].pixels
    assert last_frame.shape == (48, 64, 3)
    assert last_frame.any(axis=(0, 2)).sum() == 24


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p"), ("a.mov", "-c:v prores_ks -pix_fmt yuva444p10le")],
)
def test_alpha_is_decoded(name, options, tmp_path):
    alpha = create_disc() * np.uint8(255)
    image = save_image(tmp_path / "frame.png", np.dstack([paint_mask(create_disc()), alpha]))
    run_ffmpeg(f"-loop 1 -r 10 -i {image} -t 0.2 {options}", tmp_path / name)
    assert np.abs(next(read_frames(tmp_path / name)).pixels[..., 3].astype(int) - alpha).mean() < 1


def test_languages_and_default_track_are_kept_and_subtitles_reported(tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    options = f"{SINE} -i {tmp_path}/a.srt -map 0 -map 1 -map 1 -map 2 -c:a ac3 -c:s srt -disposition:a:0 0"
    options += " -disposition:a:1 default -metadata:s:a:0 language=deu -metadata:s:a:1 language=eng"
    source = create_clip(tmp_path / "clip.mkv", options)
    tracks = probe_streams(copy_video(source))[1:]
    assert [(track["tags"]["language"], track["disposition"]["default"]) for track in tracks] == [
        ("deu", 0),
        ("eng", 1),
    ]
    assert list_dropped_streams(source) == ["1 subtitle stream(s)"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ogv", "-vf drawbox=c=gray:t=fill:enable=9-n -c:v libtheora"),
        ("a.flv", f"{SINE} -c:v flv -c:a mp3 -ar 11025"),
    ],
)
def test_repeated_frames_and_low_sample_rates(name, options, tmp_path):
    streams = probe_streams(copy_video(create_clip(tmp_path / name, options)))
    assert streams[0]["nb_frames"] == "10" and len(streams) == 1 + ("mp3" in options)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mts", "a.wmv", "a.mp4"])
def test_preallocated_half_download_is_rejected(name, tmp_path):
    path = create_clip(tmp_path / name, "-vf noise=alls=80:allf=t -g 5 -q:v 2 -movflags faststart", seconds=8)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 3].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="truncated|damaged"):
        list(read_frames(path))


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_video_is_converted_to_its_sdr_colors(transfer, tmp_path):
    tags = "colorspace=bt709:color_primaries=bt709:color_trc=bt709"
    sdr, hdr = (
        create_clip(tmp_path / "sdr.mkv", "-c:v ffv1 -pix_fmt yuv444p", seconds=0.1),
        tmp_path / "hdr.mkv",
    )
    conversion = f"setparams={tags},zscale=t={transfer}:p=bt2020:m=bt2020nc:npl=203"
    run_ffmpeg(f"-i {sdr} -vf {conversion} -c:v ffv1 -pix_fmt yuv444p10le", hdr)
    expected, actual = (next(read_frames(path)).pixels.astype(int) for path in (sdr, hdr))
    unconverted = np.frombuffer(run_ffmpeg(f"-i {hdr} -pix_fmt rgb24 -f rawvideo -"), "u1")
    error = np.abs(actual - expected).mean()
    assert error < 12 and error < np.abs(unconverted - expected.ravel()).mean() / 2
