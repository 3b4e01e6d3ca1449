"""`mmsod serve` on the loopback address under many clients, beside `mmsod predict` on the same images.

Eight further clients never read their responses, and eight disconnect right after each upload.
"""

import argparse
import io
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil
from common import MMSOD, link_copies, print_header, print_row, run_command
from PIL import Image

from mmsod.serve.server import SEND_TIMEOUT
from mmsod.serve.uploads import MAX_UPLOAD_BYTES

TOO_LARGE = bytes(MAX_UPLOAD_BYTES + 1)


def send_request(port: int, body: bytes | None) -> tuple[int, bytes]:
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(*(("GET", "/health") if body is None else ("POST", "/predict")), body)
        reply = connection.getresponse()
        return reply.status, reply.read()


def wait_until_ready(port: int) -> None:
    for _ in range(600):
        with suppress(ConnectionError):
            send_request(port, None)
            return
        time.sleep(0.1)
    raise SystemExit("the server did not start")


def time_request(port: int, number: int, image: Path) -> tuple[bool, float | None]:
    """Whether the answer is right, and a good image's latency. One in ten is broken or too large."""
    content = image.read_bytes()
    if number % 20 == 9:
        return send_request(port, content[: len(content) // 2])[0] == 400, None
    if number % 20 == 19:
        return send_request(port, TOO_LARGE)[0] == 413, None
    start = time.perf_counter()
    status, reply = send_request(port, content)
    seconds = time.perf_counter() - start
    return status == 200 and Image.open(io.BytesIO(reply)).size == Image.open(
        io.BytesIO(content)
    ).size, seconds


def send_upload(port: int, body: bytes, query: str) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    head = f"POST /predict?{query} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def run_stalling_client(port: int, large_image: bytes, stop: threading.Event) -> None:
    """Never reads its response, and starts again after the server's timeout."""
    while not stop.is_set():
        with suppress(ConnectionError), send_upload(port, large_image, "output=original"):
            stop.wait(SEND_TIMEOUT + 5)


def run_disconnecting_client(port: int, image: bytes, stop: threading.Event) -> None:
    while not stop.wait(1):
        with suppress(ConnectionError), send_upload(port, image, ""):
            time.sleep(0.05)


def start_faulty_clients(port: int, image: bytes, stop: threading.Event) -> None:
    """The large image's response exceeds the kernel's socket buffers."""
    noise = np.random.default_rng(0).integers(0, 256, (1500, 1500, 3), np.uint8)
    Image.fromarray(noise).save(large_image := io.BytesIO(), "BMP")
    for client, body in [
        (run_stalling_client, large_image.getvalue()),
        (run_disconnecting_client, image),
    ] * 8:
        threading.Thread(target=client, args=(port, body, stop), daemon=True).start()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--model", default="saliency")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=16)
    args = parser.parse_args()
    images = sorted(args.images.glob("*.jpg"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    server = psutil.Popen(
        [*MMSOD, "serve", "--model", args.model, "--port", str(port)], stderr=subprocess.DEVNULL
    )
    try:
        wait_until_ready(port)
        start_faulty_clients(port, images[0].read_bytes(), stop := threading.Event())
        start, answers, memory = time.perf_counter(), [], []
        with ThreadPoolExecutor(args.clients) as clients:
            for answer in clients.map(
                lambda number: time_request(port, number, images[number % len(images)]), range(args.requests)
            ):
                answers.append(answer)
                memory.append(server.memory_info().rss / 1e6)
        elapsed = time.perf_counter() - start
        stop.set()
    finally:
        server.terminate()
        server.wait()

    with tempfile.TemporaryDirectory() as directory:
        count = args.requests // 4
        command = [
            *MMSOD,
            "predict",
            link_copies(images, Path(directory, "in"), count),
            "--model",
            args.model,
        ]
        directory_rate = (
            count / run_command(*command, "--output=cutout", "-o", Path(directory, "out")).seconds
        )

    latencies = [1000 * seconds for _, seconds in answers if seconds]
    print_header(
        "Correct responses",
        "Images/s",
        "Directory command",
        "Ratio",
        "p50 ms",
        "p90",
        "p99",
        "Peak MB by quarter",
    )
    rate, quarters = len(latencies) / elapsed, [f"{part.max():.0f}" for part in np.array_split(memory, 4)]
    right = f"{sum(is_right for is_right, _ in answers)} of {len(answers)}"
    print_row(
        right,
        rate,
        directory_rate,
        f"{rate / directory_rate:.0%}",
        *np.percentile(latencies, [50, 90, 99]),
        ", ".join(quarters),
    )


if __name__ == "__main__":
    main()
