"""JSON replies, and errors in the form that YuniKorn's clients expect."""

from collections.abc import Iterable, Iterator
from http import HTTPStatus

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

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


def json_reply(body: bytes, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json", charset="utf-8")


def json_array(items: Iterable[object]) -> Iterator[bytes]:
    """In pieces, between which its making may be paused."""
    yield b"["
    for index, each in enumerate(items):
        yield b"," * bool(index) + encode(each)
    yield b"]"


async def add_policy(_: web.Request, reply: web.StreamResponse) -> None:
    """Tells browsers to load nothing from elsewhere."""
    reply.headers.update(_HEADERS)


@web.middleware
async def refusals_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        reply = await handler(request)
    except web.HTTPError as error:
        message = error.text or error.reason
        body = encode({"status_code": error.status, "message": message, "description": message})
        reply = json_reply(body, error.status)
        kept = (hdrs.ALLOW, hdrs.RETRY_AFTER)
        reply.headers.update((name, value) for name in kept for value in error.headers.getall(name, ()))
    return reply
