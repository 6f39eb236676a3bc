"""The agent's API calls: it watches one node, patches one annotation, and asks for a token to show to the kubelet."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import urllib3
from kubernetes import client
from kubernetes.watch.watch import iter_resp_lines

from shim.kube.connection import Access
from shim.kube.errors import ApiError
from shim.model.errors import UserError
from shim.model.node import TOPOLOGY_ANNOTATION

FIELD_MANAGER = "shim-agent"
REQUEST_SECONDS = 5
WATCH_SECONDS = (300, 600)
TOKEN_SECONDS = 600  # the least that the API server allows


class CallError(Exception):
    """The API server refused, or did not answer."""


@dataclass(frozen=True, slots=True)
class NodeEvent:
    annotation: str | None
    added: bool = False
    """True for an ADDED event: the node is new, or the watch has just been opened."""


class _ApiClient(client.ApiClient):
    """The official client, given our TLS context and headers. Its own settings cannot hold a key from memory."""

    def __init__(self, access: Access) -> None:
        settings = client.Configuration(access.server, retries=0)  # the agent has its own back-off
        settings.proxy, settings.no_proxy, settings.tls_server_name = access.proxy, None, access.server_name
        super().__init__(settings)
        self.rest_client.pool_manager.connection_pool_kw.update(
            ssl_context=access.tls, cert_reqs=access.tls.verify_mode
        )
        self._headers = access.headers

    def call_api(self, method: str, url: str, header_params: Any = None, *args: Any, **kwargs: Any) -> Any:
        headers = urllib3.HTTPHeaderDict([*header_params.items(), *self._headers])
        return super().call_api(method, url, headers, *args, **kwargs)


@lru_cache(maxsize=1)  # keeps the connections open for as long as the credentials stay the same
def _core_api(access: Access) -> Any:
    return client.CoreV1Api(_ApiClient(access))


class NodeClient:
    def __init__(self, read_access: Callable[[], Access], name: str) -> None:
        self._read_access = read_access
        self._access: Access | None = read_access()
        self._lock = threading.Lock()  # the watch and the patches run in two threads
        self._name = name

    def patch(self, annotation: str) -> None:
        with self._calling(f"patch node {self._name}") as api:
            api.patch_node(
                self._name,
                {"metadata": {"annotations": {TOPOLOGY_ANNOTATION: annotation}}},
                field_manager=FIELD_MANAGER,
                _content_type="application/merge-patch+json",
                _preload_content=False,
                _request_timeout=REQUEST_SECONDS,
            ).drain_conn()

    def token_of(self, namespace: str, account: str) -> str:
        with self._calling(f"get a token of {namespace}/{account}") as api:
            request = {"spec": {"audiences": [], "expirationSeconds": TOKEN_SECONDS}}
            reply = api.create_namespaced_service_account_token(
                account, namespace, request, _preload_content=False, _request_timeout=REQUEST_SECONDS
            )
            return str(json.loads(reply.data)["status"]["token"])

    def watch(self) -> Iterator[NodeEvent]:
        """One connection's events. At version 0, a watch opens with the server's cached state, so no list is needed.

        With no version, the server first waits for its cache to reach etcd's revision. With an etcd that cannot report
        its progress, that fails until some node changes.
        """
        seconds = random.randint(*WATCH_SECONDS)  # spread out, or a whole cluster's agents would return together
        with self._calling(f"watch node {self._name}") as api:
            response = api.list_node(
                watch=True,
                resource_version="0",
                field_selector=f"metadata.name={self._name}",
                timeout_seconds=seconds,
                _preload_content=False,
                _request_timeout=(REQUEST_SECONDS, seconds + REQUEST_SECONDS),
            )
            with response:
                lines = iter_resp_lines(response)  # type: ignore[no-untyped-call]
                for event in map(json.loads, filter(None, lines)):
                    kind, node = event["type"], event["object"]
                    if kind == "ERROR":
                        raise ValueError(node.get("message"))
                    annotations = {} if kind == "DELETED" else node["metadata"].get("annotations", {})
                    yield NodeEvent(annotations.get(TOPOLOGY_ANNOTATION), added=kind == "ADDED")

    def access(self) -> Access:
        """Credentials in files are read for each call. An exec plugin's are kept until they expire or get a 401."""
        with self._lock:
            access = self._access
            if access is None or access.expires is None or access.expired(time.time()):
                access = self._access = self._read_access()
            return access

    @contextmanager
    def _calling(self, purpose: str) -> Iterator[Any]:
        action = f"cannot {purpose}"
        try:
            yield _core_api(self.access())
        except client.ApiException as error:
            if error.status == 401:
                self._access = None
            reply = ApiError.from_reply(action, error.status, error.reason, (error.body or "").encode())
            raise CallError(str(reply)) from error
        except (urllib3.exceptions.HTTPError, OSError, ValueError, UserError) as error:
            raise CallError(f"{action}: {error}") from error
