"""Ask the real kube-scheduler which nodes are feasible for each waiting pod (a probe) of a generated cluster.

An extender notes the nodes that pass the built-in filters and then rejects them all. Nothing is bound or preempted,
so every probe is judged against the same cluster.
"""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from e2e.record.parity.dra import GATES, SERVER_FLAGS, dra_family, gated_family
from e2e.record.parity.draft import SCHEDULER, Draft, uid_of
from e2e.record.parity.node import node_family
from e2e.record.parity.peers import peers_family
from e2e.record.parity.volumes import volumes_family
from e2e.support import wait_for
from e2e.support.cluster import Sandbox
from e2e.support.process import Process
from shim.sandbox.objects import Object, pod

FAMILIES = {
    "node": node_family,
    "peers": peers_family,
    "volumes": volumes_family,
    "dra": dra_family,
    "gated": gated_family,
}
FLAGS = {"gated": (SERVER_FLAGS, [GATES])}
"""For the API server, and for kube-scheduler."""
# In order of creation: an object may refer to the uid of one of an earlier kind.
KINDS = (
    "Namespace", "RuntimeClass", "StorageClass", "DeviceClass", "Node", "CSIDriver", "CSINode", "CSIStorageCapacity",
    "ResourceSlice", "Pod", "PersistentVolumeClaim", "PersistentVolume", "VolumeAttachment", "ResourceClaim",
)  # fmt: skip
REJECTION = "noted by the extender"
WARM_UP = "warm-up"  # a pod outside the case, first in the queue; the extender holds it while the caches settle


def key(obj: Object) -> str:
    return f"{obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"


def is_probe(obj: Object) -> bool:
    return obj["kind"] == "Pod" and obj["spec"]["schedulerName"] == SCHEDULER and "nodeName" not in obj["spec"]


def read(cluster: Sandbox, *kinds: str) -> list[Object]:
    found = [obj for kind in kinds for obj in cluster.api.list(kind)]
    for obj in found:
        obj["metadata"].pop("managedFields", None)
    return found


def populate(cluster: Sandbox, objects: list[Object]) -> None:
    """Create the objects, filling in uids, and start deleting those drawn with a deletionTimestamp."""
    text = json.dumps(objects)
    for kind in KINDS:
        batch = [obj for obj in json.loads(text) if obj["kind"] == kind]
        deleting = [obj["metadata"] for obj in batch if obj["metadata"].pop("deletionTimestamp", None)]
        cluster.api.create_many(batch)
        for meta in deleting:  # a finalizer, or the absent kubelet, keeps the object there
            cluster.api.delete(kind, meta["name"], meta.get("namespace", ""), grace=None)
        for obj in read(cluster, kind):
            text = text.replace(uid_of(obj), obj["metadata"]["uid"])


@contextmanager
def extender(passed: dict[str, list[str]]) -> Iterator[str]:
    """Serve a filter that stores each pod's feasible nodes in `passed`; yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if args["Pod"]["spec"]["schedulerName"] == WARM_UP and not passed:
                time.sleep(0.5)
            passed[key(args["Pod"])] = sorted(args["NodeNames"])
            self.send_response(200)
            self.end_headers()
            rejected = dict.fromkeys(args["NodeNames"], REJECTION)
            self.wfile.write(json.dumps({"NodeNames": [], "FailedAndUnresolvableNodes": rejected}).encode())

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def start_scheduler(cluster: Sandbox, url: str, flags: list[str]) -> Process:
    """Default filters. No postFilter, which evicts and deallocates; no preEnqueue, which holds pods in silence."""
    off = {"disabled": [{"name": "*"}]}
    return cluster.start_kube_scheduler(
        SCHEDULER,
        *flags,
        percentageOfNodesToScore=100,
        extenders=[{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}],
        profiles=[
            {"schedulerName": SCHEDULER, "plugins": {"preEnqueue": off, "postFilter": off}},
            {"schedulerName": WARM_UP, "plugins": {"preFilter": off, "filter": off, "postFilter": off}},
        ],
    )


def refusals(cluster: Sandbox) -> dict[str, Object]:
    return {
        key(probe): condition
        for probe in filter(is_probe, read(cluster, "Pod"))
        for condition in probe["status"].get("conditions", [])
        if condition["type"] == "PodScheduled" and condition["status"] == "False"
    }


def evaluator(cluster: Sandbox, probes: int, flags: list[str]) -> dict[str, Object]:
    """Start the scheduler on the finished cluster and collect its verdict on every probe."""
    passed: dict[str, list[str]] = {}
    cluster.api.create(pod(WARM_UP, scheduler=WARM_UP, priorityClassName="system-node-critical"))
    with extender(passed) as url:
        scheduler = start_scheduler(cluster, url, flags)
        wait_for(lambda: passed and len(refusals(cluster)) == probes, 90, "a verdict on every probe")
        scheduler.kill()
    if next(iter(passed)) != f"default/{WARM_UP}":
        raise RuntimeError(f"a probe was judged before the caches had settled:\n{scheduler.logs()[-2000:]}")
    cluster.api.delete("Pod", WARM_UP)
    verdicts: dict[str, Object] = {}
    for name, condition in sorted(refusals(cluster).items()):
        if condition["reason"] != "Unschedulable" or (REJECTION in condition["message"]) != (name in passed):
            raise RuntimeError(f"{name}: not a verdict: {condition['message']}")
        verdicts[name] = {"fits": passed[name]} if name in passed else {"fits": [], "message": condition["message"]}
    return verdicts


def record(cluster: Sandbox, family: str, seed: int) -> Object:
    """One case. The cluster must be empty."""
    draft = Draft(f"{family}-{seed}")
    FAMILIES[family](draft)
    version = cluster.api.json("GET", "/version")["gitVersion"]
    populate(cluster, draft.objects)
    items = read(cluster, *KINDS)
    expected = evaluator(cluster, sum(map(is_probe, items)), FLAGS.get(family, ((), []))[1])
    if any(obj not in items for obj in read(cluster, *KINDS) if not is_probe(obj)):
        raise RuntimeError(f"{family}-{seed}: the cluster changed while it was judged")
    return {
        "source": f"kube-scheduler {version}",
        "cluster": {"apiVersion": "v1", "kind": "List", "items": items},
        "expected": expected,
    }
