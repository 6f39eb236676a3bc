"""JSON replies, and errors in the form that YuniKorn's clients expect."""

import math
from http import HTTPStatus

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from shim.service.web.throttle import BusyError

encode = msgspec.json.encode

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class RefusedError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        self.status, self.message = status, message


def json_reply(body: bytes, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json", charset="utf-8")


@web.middleware
async def finish(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turns refusals into replies, and tells browsers to load nothing from elsewhere."""
    try:
        reply = await handler(request)
    except RefusedError as error:
        reply = _error(error.status, error.message)
    except BusyError as error:
        reply = _error(HTTPStatus.TOO_MANY_REQUESTS, "readers have used up their share of the scheduler's time")
        reply.headers[hdrs.RETRY_AFTER] = str(math.ceil(error.seconds))
    except web.HTTPClientError as error:
        reply = _error(error.status, error.text or error.reason)
        reply.headers.extend((hdrs.ALLOW, methods) for methods in error.headers.getall(hdrs.ALLOW, ()))
    reply.headers.update(_HEADERS)
    return reply


def _error(status: int, message: str) -> web.Response:
    return json_reply(encode({"status_code": int(status), "message": message, "description": message}), status)
