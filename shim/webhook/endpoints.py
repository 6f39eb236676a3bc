"""The two ports: reviews over TLS, probes and metrics in the clear.

kopf's stock server reads certificates only from files, and turns away requests over 1 MiB. A review can be larger, and
one that is turned away would go through unchecked.
"""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus
from typing import Any

import kopf
import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler

from shim.runtime.serving import serve
from shim.webhook.handlers import ANY_RESOURCE, MUTATE, VALIDATE

log = logging.getLogger(__name__)

MAX_REVIEW_BYTES = 16 * 2**20
"""The API server takes objects of 3 MiB, and a review holds the old one too, both escaped as JSON."""
SHUTDOWN_SECONDS = 10


class Endpoints:
    """Also kopf's webhook server: kopf calls it with the function that runs the handlers."""

    def __init__(self, not_ready: Callable[[], str]) -> None:
        self._not_ready = not_ready
        self._run_handlers: kopf.WebhookFn | None = None
        self._metrics = CollectorRegistry()
        ProcessCollector(registry=self._metrics)
        self._reviews = Counter(
            "shim_admission_reviews", "Admission reviews.", ["webhook", "result"], registry=self._metrics
        )

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        self._run_handlers = fn
        yield kopf.WebhookClientConfig()  # the webhook configurations are the installation's, not kopf's
        await asyncio.Event().wait()

    def serve_probes(self, address: str) -> contextlib.AbstractAsyncContextManager[None]:
        metrics = make_aiohttp_handler(self._metrics)
        routes = [web.get("/healthz", self._alive), web.get("/readyz", self._ready), web.get("/metrics", metrics)]
        return _serve("probes", routes, address, None)

    def serve_reviews(self, address: str, tls: ssl.SSLContext) -> contextlib.AbstractAsyncContextManager[None]:
        return _serve("reviews", [web.post(f"/{{webhook:{MUTATE}|{VALIDATE}}}", self._review)], address, tls)

    async def _alive(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _ready(self, _: web.Request) -> web.Response:
        if problem := self._not_ready() or ("" if self._run_handlers else "starting"):
            raise web.HTTPServiceUnavailable(text=problem + "\n")
        return web.Response(text="ok\n")

    async def _review(self, request: web.Request) -> web.Response:
        if self._run_handlers is None:
            raise web.HTTPServiceUnavailable(text="starting\n")
        webhook = request.match_info["webhook"]
        try:
            reply = await self._run_handlers(_prepared(await request.read()), webhook=webhook)
        except web.HTTPRequestEntityTooLarge:
            self._reviews.labels(webhook, "error").inc()
            note = f"a review may have at most {MAX_REVIEW_BYTES // 2**20} MiB\n"
            raise web.HTTPRequestEntityTooLarge(MAX_REVIEW_BYTES, request.content_length or 0, text=note) from None
        except Exception as error:  # kopf catches what handlers raise, so the request itself is at fault
            self._reviews.labels(webhook, "error").inc()
            raise web.HTTPBadRequest(text=f"not a review that this webhook takes: {error!r}\n") from None
        verdict = reply["response"]
        if (verdict.get("status") or {}).get("code") == HTTPStatus.INTERNAL_SERVER_ERROR:
            # kopf would refuse the object for a fault of ours. That choice belongs to the failure policy.
            self._reviews.labels(webhook, "error").inc()
            raise web.HTTPInternalServerError
        result = "refused" if not verdict["allowed"] else "changed" if "patch" in verdict else "allowed"
        self._reviews.labels(webhook, result).inc()
        return web.json_response(reply)


def _prepared(body: bytes) -> Any:
    review = msgspec.json.decode(body)
    request = review["request"]
    for obj in filter(None, (request.get("object"), request.get("oldObject"))):
        metadata = obj.setdefault("metadata", {})
        # kopf keeps a memo for each UID until its watch sees the deletion, and it watches nothing here.
        metadata.pop("uid", None)
        metadata.pop("managedFields", None)  # most of the bytes that kopf would copy and compare
        metadata["namespace"] = request["namespace"]
    # kopf takes only the resources that existed when it started, and an operator may be installed later.
    # The handlers go by the object's own kind.
    request["resource"] = ANY_RESOURCE
    return review


def _serve(
    what: str, routes: list[web.RouteDef], address: str, tls: ssl.SSLContext | None
) -> contextlib.AbstractAsyncContextManager[None]:
    app = web.Application(client_max_size=MAX_REVIEW_BYTES)
    app.add_routes(routes)
    return serve(what, app, address, tls, linger=SHUTDOWN_SECONDS)
