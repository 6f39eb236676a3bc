"""Who is answered. The peers are mocked: nothing here opens a socket."""

from unittest.mock import Mock

import pytest
from aiohttp.test_utils import make_mocked_request

from tests.cluster import Cluster
from tests.service.web.server import endpoints_for

PUBLIC = {"/healthz", "/readyz", "/metrics", "/ws/v1/metrics"}
STRANGER = "192.0.2.7"


def app_for(open_api=False):
    app = endpoints_for(Cluster(), open_api).app
    app.freeze()
    return app


async def status(app, path, peer, host="localhost:9080", method="GET", **headers):
    transport = Mock(get_extra_info={"peername": (peer, 40000) if peer else None}.get)
    request = make_mocked_request(method, path, headers | ({"Host": host} if host else {}), transport=transport)
    request = request.clone(remote=peer or "")
    return (await app._handle(request)).status


async def test_a_remote_client_gets_the_probes_and_metrics_and_nothing_else():
    app = app_for()
    routes = {(route.method, route.resource.canonical) for route in app.router.routes()}
    statuses = {(method, path): await status(app, path, STRANGER, method=method) for method, path in routes}
    assert len(routes) > 2 * len(PUBLIC)
    assert statuses == {(method, path): 200 if path in PUBLIC else 403 for method, path in routes}


@pytest.mark.parametrize(
    ("peer", "host", "wanted"),
    [
        ("127.0.0.1", "127.0.0.1:9080", 200),
        ("127.0.0.1", "LocalHost", 200),
        ("::1", "[::1]:9080", 200),
        ("::ffff:127.0.0.1", "localhost:8080", 200),
        ("127.0.0.6", "localhost", 403),
        (None, "localhost", 403),
        ("127.0.0.1", None, 403),
        ("127.0.0.1", "rebound.example:9080", 403),
        ("127.0.0.1", "localhost.example", 403),
        ("127.0.0.1", "127.0.0.1.example:9080", 403),
    ],
)
async def test_both_the_peer_and_the_name_that_it_asked_for_must_be_loopback(peer, host, wanted):
    assert await status(app_for(), "/ws/v1/partitions", peer, host) == wanted


async def test_a_client_cannot_claim_to_be_local():
    claims = {"X-Forwarded-For": "127.0.0.1", "Forwarded": "for=127.0.0.1"}
    assert await status(app_for(), "/", STRANGER, **claims) == 403


async def test_open_api_answers_anyone_under_any_name():
    assert await status(app_for(open_api=True), "/ws/v1/partitions", STRANGER, "scheduler.example") == 200
