"""Running an aiohttp application for as long as a block lasts."""

import contextlib
import logging
import os
import ssl
from collections.abc import AsyncIterator

from aiohttp import web

from shim.model.errors import UserError
from shim.runtime.address import parse_address

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serve(
    what: str, app: web.Application, address: str, tls: ssl.SSLContext | None = None, linger: float = 1
) -> AsyncIterator[None]:
    """At the end, requests in progress get `linger` seconds."""
    host, port = parse_address(address)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=linger)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UserError(f"cannot listen on {address}: {cause}") from None
        log.info("Listening for %s on %s port %d", what, *runner.addresses[0][:2])
        yield
    finally:
        await runner.cleanup()
