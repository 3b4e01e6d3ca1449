"""Bytes in, bytes out. Nothing here opens a path or a URL that a request names, or writes a file."""

import asyncio
import importlib.util
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from mmsod.errors import InputError
from mmsod.inference.prediction import PIXELS_IN_FLIGHT
from mmsod.inference.predictor import Predictor
from mmsod.inference.rendering import OPTIONS, Rendering, parse_color_or_blur, parse_option
from mmsod.io.images import decode_image, read_header_size
from mmsod.io.outputs import encode_image
from mmsod.io.provenance import ProvenanceTag
from mmsod.serve.server import abort_connection, send_response, wait_for_disconnect
from mmsod.serve.uploads import MAX_UPLOAD_BYTES, check_upload_length, read_upload
from mmsod.utils.parallel import count_usable_cores

MAX_PIXELS = 64 * 10**6
MAX_REQUESTS = 32  # uploading, queued, running and being sent, together
_QUERY_NAMES = ("model", "output", "background", "format", *OPTIONS)
_MEDIA_TYPES = {"png": "image/png", "jpg": "image/jpeg", "webp": "image/webp"}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PAGE_HEADERS = {
    "Cache-Control": "no-cache",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; img-src blob: data:; connect-src 'self'; "
    "style-src 'self'; script-src 'self'; form-action 'none'; frame-ancestors 'none'",
}
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def build_app(predictors: Mapping[str, Predictor]) -> Starlette:
    """The first of `predictors` is the default."""
    endpoint = _PredictEndpoint(predictors)
    routes = [
        *(_create_page_route(path) for path in Path(__file__).with_name("page").glob("[!.]*.*")),
        Route("/health", endpoint.get_health),
        Route("/predict", endpoint, methods=["POST"]),
    ]
    handlers = dict.fromkeys((HTTPException, InputError), _create_error_response)
    return Starlette(routes=routes, exception_handlers=handlers)


def _create_page_route(path: Path) -> Route:
    response = Response(path.read_bytes(), headers=_PAGE_HEADERS, media_type=_PAGE_TYPES[path.suffix])
    return Route(f"/{path.name.removesuffix('index.html')}", response, methods=["GET"])


async def _create_error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse(
            dict(error=error.detail), error.status_code, {**_HEADERS, **(error.headers or {})}
        )
    return JSONResponse(dict(error=str(error)), 400, _HEADERS)


class _PredictEndpoint:
    """An ASGI app rather than a request handler, so that a request counts until its response is sent."""

    def __init__(self, predictors: Mapping[str, Predictor]) -> None:
        self._predictors, self._request_count = predictors, 0
        thread_count = min(2 * count_usable_cores(), 16)
        self._pool = ThreadPoolExecutor(thread_count)
        # Large images run one at a time, so that no mix of requests can exhaust the memory.
        self._large_pool, self._min_large_pixels = ThreadPoolExecutor(1), PIXELS_IN_FLIGHT / thread_count

    async def get_health(self, request: Request) -> Response:
        """The server listens only once its models are ready."""
        default = next(iter(self._predictors.values()))
        return JSONResponse(
            dict(
                status="ready",
                task=default.spec.task,
                engine=default.runtime.name,
                models=list(self._predictors),
                requests=self._request_count,
                max_upload_bytes=MAX_UPLOAD_BYTES,
                max_pixels=MAX_PIXELS,
                reads_heic=importlib.util.find_spec("pillow_heif") is not None,
            ),
            headers=_HEADERS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        process, canvas_pixels = self._parse_query(request.query_params)
        check_upload_length(int(request.headers.get("content-length", 0)))
        if self._request_count >= MAX_REQUESTS:
            raise HTTPException(503, "the queue is full: try again shortly", {"Retry-After": "1"})
        self._request_count += 1
        try:
            await send_response(await self._run_in_pool(request, process, canvas_pixels), send)
        except (TimeoutError, ClientDisconnect, asyncio.CancelledError):  # uvicorn cancels at shutdown
            await abort_connection(request)
        finally:
            self._request_count -= 1

    def _parse_query(self, query: Mapping[str, str]) -> tuple[Callable[[bytes], Response], int]:
        if unknown_names := query.keys() - set(_QUERY_NAMES):
            raise InputError(f"the query takes {', '.join(_QUERY_NAMES)}, not {min(unknown_names)!r}")
        model = query.get("model") or next(iter(self._predictors))
        if model not in self._predictors:
            raise InputError(f"model must be one of {', '.join(self._predictors)}, got {model!r}")
        output, format = query.get("output") or "cutout", query.get("format") or "png"
        if output == "original":
            return partial(_encode_original, Rendering.create(format=format).format), 0

        background = parse_color_or_blur(query["background"]) if query.get("background") else None
        options = {name: parse_option(name, query[name]) for name in OPTIONS if query.get(name)}
        rendering = Rendering.create(output, format, background, **options)
        _check_pixel_count("canvas_size", rendering.canvas_pixels)
        return partial(_predict_image, self._predictors[model], rendering), rendering.canvas_pixels

    async def _run_in_pool(
        self, request: Request, process: Callable[[bytes], Response], canvas_pixels: int
    ) -> Response:
        upload = await read_upload(request)
        height, width = await asyncio.to_thread(read_header_size, upload)
        _check_pixel_count("the image", height * width)
        is_large = max(height * width, canvas_pixels) > self._min_large_pixels
        result = asyncio.wrap_future((self._large_pool if is_large else self._pool).submit(process, upload))
        disconnect: asyncio.Future = asyncio.create_task(wait_for_disconnect(request))
        try:
            await asyncio.wait([result, disconnect], return_when=asyncio.FIRST_COMPLETED)
        finally:
            disconnect.cancel()
            result.cancel()  # this takes it off the queue, unless it has started
        if result.cancelled():
            raise ClientDisconnect
        return result.result()


def _check_pixel_count(name: str, pixel_count: int) -> None:
    if pixel_count > MAX_PIXELS:
        raise HTTPException(413, f"{name} is larger than the limit of {MAX_PIXELS // 10**6} megapixels")


def _predict_image(predictor: Predictor, rendering: Rendering, upload: bytes) -> Response:
    prediction = predictor(upload).select_subject(rendering)
    headers = {**_HEADERS, "X-Subject": "none" if prediction.is_empty(rendering) else "found"}
    return Response(
        prediction.encode_as(rendering), headers=headers, media_type=_MEDIA_TYPES[rendering.format]
    )


def _encode_original(format: str, upload: bytes) -> Response:
    image = decode_image(upload)
    pixels = image.pixels if image.rgba is None or format == "jpg" else image.rgba
    content = encode_image(pixels, format, image.profile, ProvenanceTag(), image.dpi)
    return Response(content, headers=_HEADERS, media_type=_MEDIA_TYPES[format])
