"""A small blocking client that sets up and inspects a sandbox, in plain dicts.

It shares no transport with the scheduler's client, so that tests check that client independently.
"""

import json
from pathlib import Path
from urllib.parse import urlencode

import urllib3
from urllib3.exceptions import HTTPError

from shim.kube.errors import ApiError, UnreachableError
from shim.model.resources import BY_KEY, Resource
from shim.sandbox.objects import Object

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class Api:
    """Thread-safe. Objects are named by kind, as "Pod" or "Job.batch"; the namespace is "default" unless given."""

    def __init__(self, server: str, authority: Path, token: str) -> None:
        self.server = server
        self._token = token
        self._pool = urllib3.PoolManager(ca_certs=str(authority), maxsize=32, retries=False)
        self._resources = {each.kind: each for each in BY_KEY.values()} | BY_KEY

    def create(self, obj: Object) -> Object:
        namespace = obj["metadata"].get("namespace", "default")
        return self.json("POST", self.resource(obj["kind"]).path(namespace), obj)

    def get(self, kind: str, name: str, namespace: str = "default") -> Object:
        return self.json("GET", self.resource(kind).path(namespace, name))

    def list(self, kind: str, namespace: str = "", **params: str) -> list[Object]:
        """The objects of all namespaces, or of one. `params` takes `labelSelector` and `fieldSelector`."""
        resource = self.resource(kind)
        items = self.json("GET", f"{resource.path(namespace)}?{urlencode(params)}")["items"]
        return [{"apiVersion": resource.api_version, "kind": kind, **item} for item in items]

    def patch(
        self,
        kind: str,
        name: str,
        patch: Object,
        namespace: str = "default",
        subresource: str = "",
        content_type: str = MERGE_PATCH,
    ) -> Object:
        return self.json("PATCH", self.resource(kind).path(namespace, name, subresource), patch, content_type)

    def json(self, method: str, path: str, body: object = None, content_type: str = JSON) -> Object:
        reply: Object = json.loads(self.request(method, path, body, content_type))
        return reply

    def request(self, method: str, path: str, body: object = None, content_type: str = JSON) -> bytes:
        return self._send(method, path, body, content_type).data

    def resource(self, kind: str) -> Resource:
        return self._resources[kind]

    def close(self) -> None:
        self._pool.clear()

    def _send(
        self, method: str, path: str, body: object = None, content_type: str = JSON, stream: bool = False
    ) -> urllib3.BaseHTTPResponse:
        try:
            response = self._pool.request(
                method,
                self.server + path,
                json=body,
                headers={"Authorization": f"Bearer {self._token}", "Content-Type": content_type},
                preload_content=not stream,
                timeout=None if stream else 120,
            )
            if response.status >= 300:
                raise ApiError.from_reply(f"{method} {path}", response.status, response.reason or "", response.data)
        except HTTPError as error:
            raise UnreachableError(f"cannot reach the sandbox at {self.server}: {error}") from error
        return response
