"""A small blocking client that sets up and inspects a sandbox, in plain dicts.

It shares no transport with the scheduler's client, so that tests judge that one from outside.
"""

import builtins
import contextlib
import http.client
import json
import select
import socket
import ssl
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from shim.kube.errors import ApiError, UnreachableError
from shim.kube.resources import BY_KIND, PODS, Resource
from shim.sandbox.objects import Object

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class Watch:
    """Watch events, one dict each. Another thread may close it."""

    def __init__(self, connection: http.client.HTTPSConnection, response: http.client.HTTPResponse) -> None:
        self._connection = connection
        self._response = response

    def __iter__(self) -> Iterator[Object]:
        with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(self._connection):
            for line in self._response:
                if line.endswith(b"\n"):
                    yield json.loads(line)

    def close(self) -> None:
        if sock := self._connection.sock:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # below TLS, which the reader is still using


class Api:
    """Thread-safe. Objects are named by kind, such as "Pod"; the namespace is "default" unless given."""

    def __init__(self, server: str, authority: Path, token: str) -> None:
        self.server = server
        self._token = token
        self._tls = ssl.create_default_context(cafile=authority)
        self._idle: deque[http.client.HTTPSConnection] = deque()
        self._resources = dict(BY_KIND)

    def create(self, obj: Object) -> Object:
        """Create an object, with its status if it has one."""
        kind, namespace = obj["kind"], obj["metadata"].get("namespace", "default")
        created = self.json("POST", self.resource(kind).path(namespace), obj)
        if "status" in obj and kind != "Node":  # only a Node keeps its status on creation
            return self.patch(kind, created["metadata"]["name"], {"status": obj["status"]}, namespace, "status")
        return created

    def create_many(self, objects: Iterable[Object]) -> builtins.list[Object]:
        """Create objects concurrently, so in no particular order."""
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self.create, objects))

    def get(self, kind: str, name: str, namespace: str = "default") -> Object:
        return self.json("GET", self.resource(kind).path(namespace, name))

    def find(self, kind: str, name: str, namespace: str = "default") -> Object | None:
        """Like `get`, but None for an object that does not exist."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(self, kind: str, namespace: str = "", **params: str) -> builtins.list[Object]:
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

    def delete(self, kind: str, name: str, namespace: str = "default", grace: int | None = 0) -> None:
        """Delete at once. With `grace=None` a bound pod keeps its own grace period, and stays until a kubelet acts."""
        self.request("DELETE", self.resource(kind).path(namespace, name), {"gracePeriodSeconds": grace})

    def bind(self, name: str, node: str, namespace: str = "default") -> None:
        """Bind a pod, as another scheduler would."""
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        self.request("POST", PODS.path(namespace, name, "binding"), binding)

    def placements(self, namespace: str = "default") -> dict[str, str]:
        """The node of each bound pod, by the pod's name."""
        pods = self.list("Pod", namespace, fieldSelector="spec.nodeName!=")
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in pods}

    def watch(self, kind: str, **params: str) -> Watch:
        """Open a watch now. It begins with an ADDED event for each object that exists."""
        connection = self._connect(timeout=None)
        # With no version the server waits for its cache to reach etcd's, which with an old etcd takes another write.
        path = f"{self.resource(kind).path()}?{urlencode({'watch': 'true', 'resourceVersion': '0', **params})}"
        with self._exchange(connection, "GET", path, None, "application/json") as response:
            return Watch(connection, response)

    def json(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Object:
        reply: Object = json.loads(self.request(method, path, body, content_type))
        return reply

    def request(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> bytes:
        connection = self._reuse() or self._connect(timeout=120)
        with self._exchange(connection, method, path, body, content_type) as response:
            data = response.read()
        self._idle.append(connection)
        return data

    def resource(self, kind: str) -> Resource:
        if kind not in self._resources:
            self._discover()
        return self._resources[kind]

    def close(self) -> None:
        while connection := self._reuse():
            connection.close()

    def _discover(self) -> None:
        versions = [group["preferredVersion"]["groupVersion"] for group in self.json("GET", "/apis")["groups"]]
        for version in ["v1", *versions]:
            for entry in self.json("GET", "/api/v1" if version == "v1" else f"/apis/{version}")["resources"]:
                if "/" not in entry["name"]:
                    found = Resource(entry["kind"], version, entry["name"], entry["namespaced"])
                    self._resources.setdefault(found.kind, found)

    def _connect(self, timeout: float | None) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(urlsplit(self.server).netloc, context=self._tls, timeout=timeout)

    def _reuse(self) -> http.client.HTTPSConnection | None:
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle.pop()
                # An idle connection is readable only when the server has closed it.
                if connection.sock and not select.select([connection.sock], [], [], 0)[0]:
                    return connection
                connection.close()
        return None

    @contextlib.contextmanager
    def _exchange(
        self, connection: http.client.HTTPSConnection, method: str, path: str, body: object, content_type: str
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
            if response.status >= 300:
                error = ApiError.from_reply(f"{method} {path}", response.status, response.reason, response.read())
                self._idle.append(connection)
                raise error
            yield response
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise UnreachableError(f"cannot reach the sandbox at {self.server}: {error}") from error
