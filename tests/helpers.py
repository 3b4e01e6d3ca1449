import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmsod.cli import main

ROOT = Path(__file__).parent.parent


def get_pair_options(root):
    return [f"--images={root / 'images'}", f"--masks={root / 'masks'}"]


def run_cli(*arguments):
    main([str(argument) for argument in arguments])


def get_cli_error(*arguments):
    """The message with which the command fails."""
    with pytest.raises(SystemExit) as exit:
        run_cli(*arguments)
    assert isinstance(exit.value.code, str)
    return exit.value.code


def run_python(code, *arguments, **options):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def read_pixels(path):
    return np.asarray(Image.open(path))


def save_with_orientation(path, pixels, orientation):
    """As a camera does: stored sideways or mirrored, with the EXIF tag that shows it as `pixels`."""
    stored = {
        1: pixels,
        2: pixels[:, ::-1],
        3: pixels[::-1, ::-1],
        4: pixels[::-1],
        5: pixels.swapaxes(0, 1),
        6: np.rot90(pixels),
        7: pixels[::-1, ::-1].swapaxes(0, 1),
        8: np.rot90(pixels, -1),
    }[orientation]
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save_image(path, np.ascontiguousarray(stored), exif=exif.tobytes())


def read_test_scores(work_dir):
    return json.loads(sorted(Path(work_dir).glob("*/2*.json"))[-1].read_text())


def read_scalars(work_dir):
    files = sorted(Path(work_dir).glob("*/vis_data/scalars.json"))
    return [json.loads(line) for path in files for line in path.read_text().splitlines()]


def read_log(work_dir):
    return "".join(path.read_text() for path in sorted(Path(work_dir).glob("*/*.log")))


def read_directory(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def create_disc(size=(160, 120), across=0.5, radius=0.25):
    rows, columns = np.ogrid[: size[1], : size[0]]
    return np.hypot(columns - across * size[0], rows - size[1] / 2) <= radius * size[1]


def paint_mask(shape, color=(220, 40, 20), ground=(120, 120, 120)):
    return np.where(shape[..., None], color, ground).astype(np.uint8)
