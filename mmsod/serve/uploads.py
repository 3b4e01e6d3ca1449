"""Reading an upload into memory, within limits on its size and duration."""

import asyncio
from collections.abc import AsyncGenerator

import python_multipart  # noqa: F401  (Starlette would miss it only at the first form)
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from mmsod.errors import InputError

MAX_UPLOAD_BYTES = 32 * 10**6
_UPLOAD_TIMEOUT = 120


def check_upload_length(length: int) -> None:
    """Starlette's `max_body_size` would replace the JSON error with a plain-text one."""
    if length > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"the upload is larger than the limit of {MAX_UPLOAD_BYTES // 10**6} MB")


async def _stream_body(request: Request) -> AsyncGenerator[bytes, None]:
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        check_upload_length(received)
        yield chunk


async def read_upload(request: Request) -> bytes:
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    try:
        async with asyncio.timeout(_UPLOAD_TIMEOUT):
            return await (_read_form_file(request) if is_form else _read_body(request))
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(
            408, f"the upload did not arrive whole within {_UPLOAD_TIMEOUT} seconds"
        ) from None


async def _read_body(request: Request) -> bytes:
    return b"".join([chunk async for chunk in _stream_body(request)])


class _InMemoryParser(MultiPartParser):
    spool_max_size = 2 * MAX_UPLOAD_BYTES  # Starlette would put a large upload on the disk


async def _read_form_file(request: Request) -> bytes:
    try:
        form = await _InMemoryParser(
            request.headers, _stream_body(request), max_files=1, max_fields=8
        ).parse()
    except (MultiPartException, ValueError) as error:
        raise InputError(f"the form cannot be read: {error}") from None
    upload = form.get("file")
    if not isinstance(upload, UploadFile):
        raise InputError("the form has no file in its field 'file'")
    return await upload.read()
