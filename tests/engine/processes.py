"""Real training processes, for the tests that signal them or launch several."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import torch

from mmsod.checkpoint import read_checkpoint


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


@contextmanager
def start_process(arguments, log, cwd=None, **environment):
    environment = {
        **os.environ,
        "PYTHON": sys.executable,
        "OMP_NUM_THREADS": "1",
        "PORT": find_free_port(),
        **environment,
    }
    with open(log, "w") as output:
        process = subprocess.Popen(
            list(map(str, arguments)),
            stdout=output,
            stderr=output,
            cwd=cwd,
            env=environment,
            start_new_session=True,
        )
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def run_to_end(arguments, log, **options):
    with start_process(arguments, log, **options) as process:
        assert process.wait(300) == 0, log.read_text()[-3000:]


def wait_for_log(text, log, process):
    deadline = time.monotonic() + 120
    while text not in log.read_text():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
        time.sleep(0.01)


def assert_same_weights(first, second, **tolerance):
    weights = [read_checkpoint(path)["state_dict"] for path in (first, second)]
    torch.testing.assert_close(*weights, **(tolerance or dict(atol=0, rtol=0)))
