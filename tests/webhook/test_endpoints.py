"""The webhook's port, for requests that never reach a handler."""

from io import BytesIO
from unittest.mock import AsyncMock

import aiohttp

from shim.sandbox.process import free_port
from shim.webhook.endpoints import MAX_REVIEW_BYTES, Endpoints


async def test_an_oversized_review_is_refused_with_the_limit():
    endpoints, handlers, address = Endpoints(lambda: ""), AsyncMock(), f"127.0.0.1:{free_port()}"
    await anext(endpoints(handlers))
    async with (
        endpoints.serve_reviews(address, None),
        aiohttp.ClientSession() as session,
        session.post(f"http://{address}/mutate", data=BytesIO(b" " * (MAX_REVIEW_BYTES + 1))) as reply,
    ):
        assert (reply.status, await reply.text()) == (413, "a review may have at most 16 MiB\n")
    handlers.assert_not_called()
