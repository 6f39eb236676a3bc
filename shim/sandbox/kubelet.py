"""A stand-in for every node's kubelet. It runs nothing: it reports bound pods as running and finishes deleted ones."""

import contextlib
import threading
import time
from typing import Self

from shim.kube.errors import ApiError, UnreachableError
from shim.kube.timestamps import rfc3339
from shim.model.resources import PODS
from shim.sandbox.api import STRATEGIC_PATCH, Api, Watch
from shim.sandbox.objects import Object


class Kubelet:
    """A context manager. Pods are taken one at a time, in the order in which they were bound."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)
        self._stopped = threading.Event()
        self._watch: Watch | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        if self._watch:
            self._watch.close()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopped.wait(0.05):
            with contextlib.suppress(ApiError, UnreachableError):  # a new watch shows every pod again
                self._watch = self._api.watch("Pod", fieldSelector="spec.nodeName!=")
                with contextlib.closing(self._watch):
                    if not self._stopped.is_set():
                        self._follow(self._watch)

    def _follow(self, watch: Watch) -> None:
        for event in watch:
            if self._stopped.is_set():
                return
            try:
                if event["type"] in ("ADDED", "MODIFIED"):
                    self._sync(event["object"])
            except ApiError as error:
                if error.status not in (404, 409):  # the pod has changed since, so another event follows
                    raise

    def _sync(self, pod: Object) -> None:
        meta = pod["metadata"]
        name, namespace = meta["name"], meta["namespace"]
        if "deletionTimestamp" in meta:
            # Even with no grace period: the server deletes in two writes, and skips the second if its client hangs up.
            if meta.get("deletionGracePeriodSeconds") or not meta.get("finalizers"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
                self._api.request("DELETE", PODS.path(namespace, name), options)
        elif pod["status"].get("phase") == "Pending":
            patch = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": self._admit(pod)}
            self._api.patch("Pod", name, patch, namespace, "status", STRATEGIC_PATCH)

    def _admit(self, pod: Object) -> Object:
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
