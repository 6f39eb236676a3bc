"""Who may see the names of pods, nodes and users: whoever is on this machine, or has forwarded its port."""

import re
from collections.abc import Collection

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

# Not all of 127.0.0.0/8: Istio's sidecar hands other pods' requests on from 127.0.0.6.
_LOCAL_PEERS = ("127.0.0.1", "::1", "::ffff:127.0.0.1")
_LOCAL_HOST = re.compile(r"(localhost\.?|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.ASCII | re.IGNORECASE)
_WAYS_IN = "use kubectl port-forward and http://localhost:PORT, or start shim run with --open-api"


def loopback_only(except_paths: Collection[str]) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in except_paths:
            if request.remote not in _LOCAL_PEERS:
                raise web.HTTPForbidden(text=f"only loopback clients are answered: {_WAYS_IN}")
            # Any web site can point its own name at 127.0.0.1, but the browser still sends that name.
            if not _LOCAL_HOST.fullmatch(request.headers.get(hdrs.HOST, "")):
                raise web.HTTPForbidden(text=f"the Host header is not a loopback name: {_WAYS_IN}")
        return await handler(request)

    return guard
