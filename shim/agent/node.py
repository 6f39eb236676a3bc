"""The agent's only dealings with the API server: it watches one node and patches one annotation."""

import json
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import urllib3
import yaml
from kubernetes import client, config
from kubernetes.watch.watch import iter_resp_lines

from shim.kube.errors import ApiError, one_line
from shim.model.errors import UserError
from shim.model.node import TOPOLOGY_ANNOTATION

FIELD_MANAGER = "shim-agent"
REQUEST_SECONDS = 5
WATCH_SECONDS = (300, 600)


class CallError(Exception):
    """The API server refused, or did not answer."""


@dataclass(frozen=True, slots=True)
class NodeEvent:
    annotation: str | None
    added: bool = False
    """The node is new, or this is the first sight of it on a new connection."""


def connect(kubeconfig: Path | None) -> client.CoreV1Api:
    settings = client.Configuration(retries=0)  # the agent has its own back-off
    path = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    # os.path, unlike pathlib, puts up with a container that has no home or may not look into it.
    has_file = any(os.path.exists(os.path.expanduser(name)) for name in path.split(os.pathsep))  # noqa: PTH110, PTH111
    try:
        if not (kubeconfig or has_file) and os.environ.get("KUBERNETES_SERVICE_HOST"):
            path = "the pod's service account"
            config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
        else:
            config.load_kube_config(path, None, settings, persist_config=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # the loader lets through whatever a broken file causes
        cause = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else one_line(error)  # may quote a token
        raise UserError(f"cannot load credentials from {path}: {cause}") from error
    return client.CoreV1Api(client.ApiClient(settings))


class NodeClient:
    def __init__(self, api: client.CoreV1Api, name: str) -> None:
        self._api: Any = api  # its annotations do not know that `_preload_content=False` gives the raw response
        self._name = name

    def patch(self, annotation: str) -> None:
        with _calling(f"patch node {self._name}"):
            self._api.patch_node(
                self._name,
                {"metadata": {"annotations": {TOPOLOGY_ANNOTATION: annotation}}},
                field_manager=FIELD_MANAGER,
                _content_type="application/merge-patch+json",
                _preload_content=False,
                _request_timeout=REQUEST_SECONDS,
            ).drain_conn()

    def watch(self) -> Iterator[NodeEvent]:
        """One connection's events. At version 0, a watch opens with the server's cached state, so no list is needed.

        With no version, the server first waits for its cache to reach etcd's revision. With an etcd that cannot report
        its progress, that fails until some node changes.
        """
        seconds = random.randint(*WATCH_SECONDS)  # spread out, or a whole cluster's agents would return together
        with _calling(f"watch node {self._name}"):
            response = self._api.list_node(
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


@contextmanager
def _calling(action: str) -> Iterator[None]:
    try:
        yield
    except client.ApiException as error:
        reply = ApiError.from_reply(f"cannot {action}", error.status, error.reason, (error.body or "").encode())
        raise CallError(str(reply)) from error
    except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        raise CallError(f"cannot {action}: {error}") from error
