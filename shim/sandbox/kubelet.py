"""A stand-in for every node's kubelet. It runs nothing: it reports bound pods as running and finishes deleted ones."""

import time
from collections.abc import Callable

from shim.kube.errors import ApiError
from shim.kube.timestamps import rfc3339
from shim.model.resources import PODS
from shim.sandbox.api import STRATEGIC_PATCH, Api
from shim.sandbox.objects import Object


def running_status(pod: Object) -> Object:
    now = rfc3339(time.time())
    kinds = ("Initialized", "ContainersReady", "Ready")
    running = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": now}}}
    return {
        "phase": "Running",
        "startTime": now,
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": now} for kind in kinds],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], "imageID": "", **running}
            for each in pod["spec"]["containers"]
        ],
    }


def stop_pod(api: Api, pod: Object) -> None:
    """Report a deleted pod as failed, as a kubelet does once it has stopped it. A Job may wait for that."""
    meta = pod["metadata"]
    if "deletionTimestamp" in meta and pod["status"].get("phase") not in ("Succeeded", "Failed"):
        patch = {"metadata": {"uid": meta["uid"]}, "status": {"phase": "Failed"}}
        api.patch("Pod", meta["name"], patch, meta["namespace"], "status")


def sync_pod(api: Api, pod: Object, admit: Callable[[Object], Object] = running_status) -> None:
    """Take a bound pod one step further. `admit` gives the status of one that is still Pending."""
    meta = pod["metadata"]
    name, namespace = meta["name"], meta["namespace"]
    try:
        if "deletionTimestamp" in meta:
            # Even with no grace period: the server deletes in two writes, and skips the second if its client hangs up.
            if meta.get("deletionGracePeriodSeconds") or not meta.get("finalizers"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
                api.request("DELETE", PODS.path(namespace, name), options)
        elif pod["status"].get("phase") == "Pending":
            patch = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": admit(pod)}
            api.patch("Pod", name, patch, namespace, "status", STRATEGIC_PATCH)
    except ApiError as error:
        if error.status not in (404, 409):  # the pod has changed since, and will be seen again
            raise
