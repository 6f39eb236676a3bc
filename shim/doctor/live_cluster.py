"""The checks' questions, put to an API server. All that is posted is reviews, of which it stores nothing."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime

import msgspec

from shim.doctor.cluster import UNBOUND_PODS, Cluster, decodable_pods
from shim.doctor.findings import UncheckedError
from shim.kube.client import Client
from shim.kube.credentials import Credentials
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.listing import arriving, list_all, restarting
from shim.model.errors import UserError
from shim.model.pod import Pod
from shim.model.resources import Resource
from shim.model.rights import Right
from shim.offline.reading.shapes import Json
from shim.plugins.registry import new_profile

_SELF_REVIEWS = Resource("SelfSubjectReview", "authentication.k8s.io/v1", "selfsubjectreviews", False)
_ACCESS_REVIEWS = Resource("SubjectAccessReview", "authorization.k8s.io/v1", "subjectaccessreviews", False)
_REVIEWS_AT_ONCE = 16


class LiveCluster(Cluster):
    is_live = True

    def __init__(self, reader: Client, reviewer: Client, now: float) -> None:
        self._reader, self._reviewer, self.now = reader, reviewer, now
        self._reviews = asyncio.Semaphore(_REVIEWS_AT_ONCE)
        self._unbound: list[Pod] = []
        self._listings = {UNBOUND_PODS: asyncio.create_task(restarting(self._list_unbound))}  # it takes the longest

    async def raw(self, resource: Resource) -> Sequence[msgspec.Raw]:
        if resource not in self._listings:
            self._listings[resource] = asyncio.create_task(list_all(self._reader, resource))
        with _asking(Right("list", resource)):
            return await self._listings[resource]

    async def unbound_pods(self) -> list[Pod]:
        await self.raw(UNBOUND_PODS)
        return self._unbound

    async def _list_unbound(self) -> list[msgspec.Raw]:
        found, self._unbound, profile = list[msgspec.Raw](), [], new_profile()
        async with arriving(self._reader, UNBOUND_PODS) as batches:
            async for batch in batches:
                found += batch
                self._unbound += decodable_pods(profile, batch)
        return found

    async def get(self, resource: Resource, name: str) -> Json | None:
        with _asking(Right("get", resource, name=name)):
            return await self._read(resource.path(name=name))

    async def serves(self, resource: Resource) -> bool:
        with _asking(f"discover {resource.api_version}"):
            versions = await asyncio.gather(*(self._read(each.root) for each in resource.at_each_version()))
        return any(each["name"] == resource.plural for version in versions if version for each in version["resources"])

    async def allows(self, namespace: str, account: str, right: Right) -> bool:
        verb, resource, subresource, name = right
        asked = {"verb": verb, "group": resource.group, "resource": resource.plural, "subresource": subresource}
        spec = {
            "user": f"system:serviceaccount:{namespace}:{account}",
            "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
            "resourceAttributes": asked | {"namespace": resource.namespace, "name": name},
        }
        with _asking(Right("create", _ACCESS_REVIEWS)):
            async with self._reviews:
                return bool((await _review(self._reviewer, _ACCESS_REVIEWS, spec=spec))["status"]["allowed"])

    async def _read(self, path: str) -> Json | None:
        try:
            return msgspec.json.decode(await self._reader.get(path), type=Json)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


@asynccontextmanager
async def connect(credentials: Credentials) -> AsyncIterator[LiveCluster]:
    async with Client(credentials, read_only=True) as reader, Client(credentials) as reviewer:
        yield LiveCluster(reader, reviewer, await _server_time(reviewer))


async def _server_time(client: Client) -> float:
    """A laptop's clock can be off by more than a Lease lasts."""
    try:
        stamp = (await _review(client, _SELF_REVIEWS))["metadata"]["creationTimestamp"]
    except (ApiError, UnreachableError) as error:
        if isinstance(error, ApiError) and error.status in (403, 405):  # as from a proxy that lets only GET through
            return time.time()
        raise UserError(str(error)) from None
    except (msgspec.DecodeError, KeyError):
        raise UserError(f"{client.credentials.server} did not answer as an API server does") from None
    return datetime.fromisoformat(stamp).timestamp()


async def _review(client: Client, kind: Resource, **fields: object) -> Json:
    body = {"apiVersion": kind.api_version, "kind": kind.kind, **fields}
    return msgspec.json.decode(await client.request("POST", kind.path(), body, guarded=False), type=Json)


@contextmanager
def _asking(what: object) -> Iterator[None]:
    try:
        yield
    except (ApiError, UnreachableError) as error:
        if isinstance(error, ApiError) and error.status == 403:
            raise UncheckedError(f"you may not {what}", "Ask an administrator to run shim doctor.") from None
        raise UncheckedError(f"cannot {what}: {error}", "Try again.") from None
