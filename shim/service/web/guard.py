"""Who may see the names of pods, nodes and users: whoever is on this machine, or has forwarded its port."""

import re
from collections.abc import Collection

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

# Not all of 127.0.0.0/8: Istio's sidecar hands other pods' requests on from 127.0.0.6.
_LOCAL_PEERS = ("127.0.0.1", "::1", "::ffff:127.0.0.1")
_LOCAL_HOST = re.compile(r"(localhost\.?|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.ASCII | re.IGNORECASE)
_WAYS_IN = "use kubectl port-forward and http://localhost:PORT, or start shim run with --open-api"


def why_not_local(request: web.Request) -> str:
    if request.remote not in _LOCAL_PEERS:
        return "only loopback clients are answered"
    # Any web site can point its own name at 127.0.0.1, but the browser still sends that name.
    return "" if _LOCAL_HOST.fullmatch(request.headers.get(hdrs.HOST, "")) else "the Host header is not a loopback name"


def loopback_only(except_paths: Collection[str]) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in except_paths and (cause := why_not_local(request)):
            raise web.HTTPForbidden(text=f"{cause}: {_WAYS_IN}")
        return await handler(request)

    return guard
