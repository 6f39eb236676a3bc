"""The sandbox's client, with the calls that only tests need."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from urllib.parse import urlencode

import urllib3
from urllib3.exceptions import HTTPError

from shim.kube.errors import ApiError
from shim.model.resources import PODS, Resource
from shim.sandbox import api
from shim.sandbox.objects import Object


class Watch:
    """Watch events, one dict each. Another thread may close it."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response, self._closed = response, False

    def __iter__(self) -> Iterator[Object]:
        with contextlib.suppress(HTTPError), self._response:
            # Once it is shut down, an SSL socket hands over what it has left without decrypting it.
            lines = takewhile(lambda _: not self._closed, self._response)
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # it has already ended
            self._response.shutdown()


def _field_paths(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _field_paths(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _field_paths(inner, path)
    elif value:
        yield path


class Api(api.Api):
    def create(self, obj: Object) -> Object:
        """Create an object, with its status if it has one."""
        created = super().create(obj)
        if "status" not in obj or obj["kind"] == "Node":  # only a Node keeps its status on creation
            return created
        name, namespace = created["metadata"]["name"], obj["metadata"].get("namespace", "default")
        return self.patch(obj["kind"], name, {"status": obj["status"]}, namespace, "status")

    def create_many(self, objects: Iterable[Object]) -> list[Object]:
        """Create objects concurrently, so in no particular order."""
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self.create, objects))

    def find(self, kind: str, name: str, namespace: str = "default") -> Object | None:
        """Like `get`, but None for an object that does not exist."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def delete(self, kind: str, name: str, namespace: str = "default", grace: int | None = 0) -> None:
        """Delete at once. With `grace=None` a bound pod keeps its own grace period, and stays until a kubelet acts."""
        self.request("DELETE", self.resource(kind).path(namespace, name), {"gracePeriodSeconds": grace})

    def serves(self, group_version: str) -> bool:
        groups = self.json("GET", "/apis")["groups"]
        return any(version["groupVersion"] == group_version for group in groups for version in group["versions"])

    def lists(self, resource: Resource) -> bool:
        """Discovery can show a new kind before the server answers for it."""
        try:
            return self.serves(resource.api_version) and bool(self.json("GET", resource.path()))
        except ApiError:
            return False

    def keeps(self, obj: Object) -> bool:
        """Whether the object would have all its fields. A server drops those that it lacks, or has switched off."""
        path = self.resource(obj["kind"]).path(obj["metadata"].get("namespace", "default"))
        return set(_field_paths(obj)) <= set(_field_paths(self.json("POST", f"{path}?dryRun=All", obj)))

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
        # With no version the server waits for its cache to reach etcd's, which with an old etcd takes another write.
        path = f"{self.resource(kind).path()}?{urlencode({'watch': 'true', 'resourceVersion': '0', **params})}"
        return Watch(self._send("GET", path, stream=True))

    def resource(self, kind: str) -> Resource:
        """A kind that the scheduler does not know is found by discovery."""
        if kind not in self._resources:
            self._discover()
        return self._resources[kind]

    def _discover(self) -> None:
        versions = [group["preferredVersion"]["groupVersion"] for group in self.json("GET", "/apis")["groups"]]
        for version in ["v1", *versions]:
            for entry in self.json("GET", "/api/v1" if version == "v1" else f"/apis/{version}")["resources"]:
                if "/" not in entry["name"]:
                    found = Resource(entry["kind"], version, entry["name"], entry["namespaced"])
                    self._resources.setdefault(found.kind, found)
