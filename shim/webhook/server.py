"""The admission process: follow the cluster, establish trust, then let kopf run the handlers until a signal."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from typing import Any

import aiohttp
import kopf

from shim.kube.client import Client
from shim.kube.credentials import Credentials
from shim.model.errors import UserError
from shim.webhook import handlers
from shim.webhook.endpoints import Endpoints
from shim.webhook.informers import View
from shim.webhook.options import Options
from shim.webhook.trust import Trust

log = logging.getLogger(__name__)

START_PATIENCE = 3.0
"""Roles that were made a moment ago may not be in force yet."""


async def run(credentials: Credentials, options: Options, listen: str, webhook_listen: str) -> int:
    """The exit code."""
    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(Client(credentials))
        view = View(client, options)
        trust = Trust(client, view, options)
        endpoints = Endpoints(not_ready=lambda: "" if trust.established else trust.problem)
        stop: asyncio.Future[int] = asyncio.Future()  # its result is the exit code
        await stack.enter_async_context(endpoints.serve_probes(listen))
        await stack.enter_async_context(_running((each.run() for each in (view.optional, *view.informers)), stop))
        await _until_synced(view)
        await view.read_queues()
        await stack.enter_async_context(_running([trust.run(), view.follow_queues()], stop))
        await stack.enter_async_context(endpoints.serve_reviews(webhook_listen, trust.tls))

        registry = kopf.OperatorRegistry()
        handlers.register(registry, client, view, options)

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            return await _session(credentials)

        @kopf.on.cleanup(registry=registry)
        async def close(**_: Any) -> None:  # here, or kopf would wait for our tasks as if they hung
            await stack.aclose()
            _stop(stop, 0)

        settings = kopf.OperatorSettings()
        settings.admission.server = endpoints
        settings.scanning.disabled = True
        settings.posting.enabled = False
        await kopf.operator(registry=registry, settings=settings, clusterwide=True, standalone=True, stop_flag=stop)
        return stop.result() if stop.done() else 0


def _stop(stop: asyncio.Future[int], code: int) -> None:
    if not stop.done():
        stop.set_result(code)


@contextlib.asynccontextmanager
async def _running(jobs: Iterable[Coroutine[None, None, None]], stop: asyncio.Future[int]) -> AsyncIterator[None]:
    """Jobs that should never end. If one does, the process stops, so that it is restarted."""

    def ended(task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            log.error("A background task ended", exc_info=task.exception())
            _stop(stop, 1)

    tasks = [asyncio.create_task(job) for job in jobs]
    for task in tasks:
        task.add_done_callback(ended)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _until_synced(view: View) -> None:
    deadline = time.monotonic() + START_PATIENCE
    while waiting := [informer for informer in view.informers if not informer.synced.is_set()]:
        error = next((informer.error for informer in waiting if informer.error), None)
        if error and time.monotonic() > deadline:
            raise UserError(str(error))
        await asyncio.sleep(0.05)
    while not (view.optional.synced.is_set() or view.optional.error):
        await asyncio.sleep(0.05)


async def _session(credentials: Credentials) -> kopf.AiohttpSession:
    """kopf only discovers the API's resources, and does so with the same credentials as everything else."""
    access = await credentials.current()

    async def name_server(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        request.server_hostname = access.server_name
        return await send(request)

    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=access.tls),
        headers=access.headers,
        proxy=access.proxy,
        middlewares=(name_server,),
    )
    return kopf.AiohttpSession(server=access.server, aiohttp_session=session)
