"""The pods of the scheduler or the webhook, and why one is not ready."""

from shim.doctor.cluster import Cluster
from shim.doctor.installations import has_labels
from shim.kube.errors import one_line
from shim.model.resources import PODS
from shim.offline.reading.shapes import Json


async def replicas(cluster: Cluster, namespace: str, selector: dict[str, str]) -> list[Json]:
    pods = await cluster.objects(PODS.within(namespace))
    return [pod for pod in pods if has_labels(pod, selector) and "deletionTimestamp" not in pod["metadata"]]


def is_ready(pod: Json) -> bool:
    return _condition(pod, "Ready").get("status") == "True"


def trouble(pod: Json) -> str:
    """What keeps it from starting, as the cluster tells it. Empty if it runs, or is on its way."""
    name, scheduled = f"pod {pod['metadata']['name']}", _condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return one_line(f"{name} has no node: {scheduled.get('message', '')}")
    for container in pod["status"].get("containerStatuses", ()):
        waiting = container["state"].get("waiting", {})
        if waiting.get("reason", "ContainerCreating") not in ("ContainerCreating", "PodInitializing"):
            ended = container.get("lastState", {}).get("terminated", {})
            last_line = ended.get("message", "").strip().rpartition("\n")[2]
            cause = last_line or ended.get("reason") or waiting.get("message", "")
            return one_line(f"{name} is in {waiting['reason']}: {cause}")
    return ""


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})
