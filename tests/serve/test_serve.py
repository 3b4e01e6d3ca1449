"""The server as a real process on the loopback address."""

import io
import json
import signal
import socket
import urllib.parse
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import numpy as np
import pytest
from PIL import Image

from mmsod import Predictor
from mmsod.serve.app import MAX_REQUESTS
from mmsod.serve.uploads import MAX_UPLOAD_BYTES
from tests.helpers import create_disc, get_cli_error, paint_mask, save_image, save_with_orientation
from tests.serve.servers import IMAGE, encode_png, run_server, wait_until


@pytest.fixture
def post_upload(server):
    def request(path, body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("GET" if body is None else "POST", path, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.getheader("Content-Type"), reply.read()

    return request


def form(content, field="file"):
    head = f'--cut\r\nContent-Disposition: form-data; name="{field}"; filename="../a.png"\r\n\r\n'
    return dict(
        body=head.encode() + content + b"\r\n--cut--\r\n", content_type="multipart/form-data; boundary=cut"
    )


def test_replies_are_what_python_encodes(post_upload, server, export):
    result = Predictor(export, throughput=True)(IMAGE)
    assert json.loads(post_upload("/health")[2])["status"] == "ready"
    as_curl_sends_it = dict(body=IMAGE, content_type="application/x-www-form-urlencoded")
    for upload in (as_curl_sends_it, form(IMAGE)):
        assert post_upload("/predict", **upload) == (200, "image/png", result.encode("cutout"))
    assert post_upload("/predict?background=%2300b140&format=jpeg", IMAGE)[1:] == (
        "image/jpeg",
        result.encode(None, "jpg", "#00b140"),
    )
    assert post_upload("/predict?output=mask&format=webp", IMAGE)[2] == result.encode("mask", "webp")
    assert post_upload("/predict", **form(IMAGE + bytes(3_000_000)))[0] == 200 and not list(
        server.home.iterdir()
    )


def test_bad_requests_get_the_reason(post_upload, tmp_path):
    path = str(save_image(tmp_path / "secret.png", paint_mask(create_disc())))
    for query, upload, reason in [
        ("", dict(body=b"no image"), "not an image"),
        ("", dict(body=IMAGE[:100]), "truncated"),
        ("", dict(body=path.encode()), "not an image"),
        (f"?background={path}", dict(body=IMAGE), "not 'blur' or a color"),
        ("?format=jpg", dict(body=IMAGE), "no transparency"),
        ("?output=photo", dict(body=IMAGE), "the output is one of"),
        ("?url=x", dict(body=IMAGE), "not 'url'"),
        ("", form(IMAGE, "other"), "field 'file'"),
        ("", dict(form(IMAGE), body=b"no form"), "form"),
    ]:
        status, type_name, reply = post_upload(f"/predict{query}", **upload)
        assert (status, type_name) == (400, "application/json") and reason in json.loads(reply)["error"]


def test_large_uploads_are_rejected_unread(post_upload):
    assert post_upload("/predict", b"", content_length=str(MAX_UPLOAD_BYTES + 1))[0] == 413
    assert post_upload("/predict", (bytes(10**6) for _ in range(MAX_UPLOAD_BYTES // 10**6 + 1)))[0] == 413
    assert post_upload("/predict", encode_png(Image.new("1", (9000, 9000))))[0] == 413


def test_full_queue_returns_503(post_upload, server):
    with ExitStack() as stack:
        for _ in range(MAX_REQUESTS):
            waiting = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            waiting.sendall(
                b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
            )
            assert b"100 Continue" in waiting.recv(100)
        assert post_upload("/predict", IMAGE)[0] == 503 and post_upload("/health")[0] == 200
    wait_until(lambda: post_upload("/predict", IMAGE)[0] == 200)


def get_health(port):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/health")
        return json.loads(connection.getresponse().read())


def send_request(port, body, query=""):
    connection = socket.create_connection(("127.0.0.1", port), timeout=30)
    head = f"POST /predict?{query} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def test_query_takes_every_rendering_option(post_upload, export):
    options = dict(
        threshold=0.7, largest_component=True, crop=True, margin=0.2, blur_radius=4.0, feather_radius=3.0
    )
    query = urllib.parse.urlencode(
        dict(options, bounding_box="0,0,90,120", canvas_size="64x48", background="blur")
    )
    prediction = Predictor(export, throughput=True)(IMAGE)
    expected = prediction.encode(
        background="blur", bounding_box=(0, 0, 90, 120), canvas_size=(64, 48), **options
    )
    assert post_upload(f"/predict?{query}", IMAGE)[2] == expected
    assert post_upload("/predict?canvas_size=9000x9000", b"", content_length="1000")[0] == 413
    assert b"crop must be true or false" in post_upload("/predict?crop=maybe", IMAGE)[2]


@pytest.mark.parametrize(("query", "expected"), [("", b"found"), ("bounding_box=0,0,9,9", b"none")])
def test_response_says_whether_there_is_a_subject(query, expected, server):
    with send_request(server.port, IMAGE, query) as connection:
        assert b"x-subject: " + expected in connection.recv(1000).lower()


def test_original_is_upright(post_upload, tmp_path):
    upload = save_with_orientation(tmp_path / "a.png", paint_mask(create_disc(across=0.3)), 6).read_bytes()
    original = Image.open(io.BytesIO(post_upload("/predict?output=original", upload)[2]))
    np.testing.assert_array_equal(original, paint_mask(create_disc(across=0.3)))


def test_model_is_selected_by_name_only(post_upload, server, export):
    assert get_health(server.port)["models"] == [export.stem, "saliency-fast"]
    expected = Predictor("saliency-fast", throughput=True)(IMAGE).encode("map")
    assert post_upload("/predict?model=saliency-fast&output=map", IMAGE)[2] == expected
    for model in (export, "portrait", f"http://127.0.0.1:{server.port}/health"):
        status, _, reply = post_upload(f"/predict?model={model}", IMAGE)
        assert status == 400 and b"model must be one of" in reply
    assert "several models are named" in get_cli_error("serve", "--model", export, "--model", export)


NOISE = encode_png(Image.fromarray(np.random.default_rng(0).integers(0, 256, (2000, 2000, 3), np.uint8)))


def test_unread_response_counts_until_its_timeout(export, tmp_path):
    with (
        run_server(tmp_path, export, patch="server.SEND_TIMEOUT = 3") as server,
        send_request(server.port, NOISE, "output=original") as connection,
    ):
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert get_health(server.port)["requests"] == 1
        wait_until(lambda: get_health(server.port)["requests"] == 0)
        assert len(server.process.net_connections()) <= 2  # the listener, and the last health check


def test_sigterm_ends_the_server_despite_an_unread_response(export, tmp_path):
    with (
        run_server(tmp_path, export, patch="server._SHUTDOWN_TIMEOUT = 1") as server,
        send_request(server.port, NOISE, "output=original") as connection,
    ):
        assert connection.recv(12) == b"HTTP/1.1 200"
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(10)
    assert "Finished server process" in (tmp_path / "log").read_text()


# Each prediction is logged, and waits for a file.
BLOCKED_PREDICTIONS = """
def predict_when_released(*arguments, predict=app._predict_image):
    print("predicting", flush=True)
    while not os.path.exists("release"):
        time.sleep(0.01)
    return predict(*arguments)
app._predict_image, app.count_usable_cores = predict_when_released, lambda: 1
"""


def test_work_for_a_disconnected_client_is_dropped(export, tmp_path):
    with run_server(tmp_path, export, patch=BLOCKED_PREDICTIONS) as server:
        connections = [send_request(server.port, IMAGE) for _ in range(6)]
        wait_until(lambda: (tmp_path / "log").read_text().count("predicting") == 2)
        for connection in connections:
            connection.close()
        wait_until(lambda: get_health(server.port)["requests"] == 0)
        (server.home / "release").touch()
        with send_request(server.port, IMAGE) as connection:
            assert connection.recv(12) == b"HTTP/1.1 200"
    assert (tmp_path / "log").read_text().count("predicting") == 3
