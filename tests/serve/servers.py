"""`mmsod serve` as a real process on the loopback address."""

import io
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
from PIL import Image

from tests.engine.processes import find_free_port, start_process, wait_for_log
from tests.helpers import create_disc, paint_mask


def encode_png(image):
    image.save(stream := io.BytesIO(), "PNG", compress_level=1)
    return stream.getvalue()


IMAGE = encode_png(Image.fromarray(paint_mask(create_disc())))


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def run_server(directory, *models, port=None, patch=""):
    """`patch` is code that runs before the command. `home` is the working and temporary directory."""
    home, log, port = directory / "home", directory / "log", port or find_free_port()
    home.mkdir(exist_ok=True)
    code = (
        f"import os, time\nfrom mmsod.cli import main\nfrom mmsod.serve import app, server\n{patch}\nmain()"
    )
    command = [sys.executable, "-c", code, "serve", "--port", port, *(f"--model={model}" for model in models)]
    with start_process(command, log, cwd=home, TMPDIR=str(home)) as process:
        url = f"http://127.0.0.1:{port}"
        wait_for_log(url, log, process)
        yield SimpleNamespace(port=int(port), url=url, home=home, process=psutil.Process(process.pid))
    assert "Traceback" not in log.read_text()
