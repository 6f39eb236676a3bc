"""A stand-in for every node's kubelet. It runs nothing: it reports bound pods as running and finishes deleted ones."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Self

from shim.kube.errors import ApiError, UnreachableError
from shim.kube.resources import PODS
from shim.kube.timestamps import rfc3339
from shim.sandbox.api import STRATEGIC_PATCH, Api, Watch
from shim.sandbox.objects import Object

OVERTAKEN = (404, 409)


class Kubelet:
    """A context manager. Pods are taken one at a time, in the order in which they were bound."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._refusals: list[tuple[str, Callable[[Object], bool]]] = []
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)
        self._turn = threading.Condition()
        self._paused = False
        self._stopped = threading.Event()
        self._watch: Watch | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self.resume()
        if self._watch:
            self._watch.close()
        self._thread.join()

    def pause(self) -> None:
        """From the return of this call, bound pods stay Pending and deleted ones stay Terminating."""
        with self._turn:
            self._paused = True

    def resume(self) -> None:
        with self._turn:
            self._paused = False
            self._turn.notify()

    def refuse(self, reason: str, when: Callable[[Object], bool] = lambda pod: True) -> None:
        """Fail the chosen pods at admission, with a reason such as OutOfcpu or TopologyAffinityError."""
        self._refusals.append((reason, when))

    def admit_all(self) -> None:
        self._refusals = []

    def _run(self) -> None:
        while not self._stopped.wait(0.05):
            with contextlib.suppress(ApiError, UnreachableError):  # a new watch shows every pod again
                self._watch = self._api.watch("Pod", fieldSelector="spec.nodeName!=")
                with contextlib.closing(self._watch):
                    if not self._stopped.is_set():
                        self._follow(self._watch)

    def _follow(self, watch: Watch) -> None:
        for event in watch:
            with self._turn:
                self._turn.wait_for(lambda: not self._paused)
                if self._stopped.is_set():
                    return
                try:
                    if event["type"] in ("ADDED", "MODIFIED"):
                        self._sync(event["object"])
                except ApiError as error:
                    if error.status not in OVERTAKEN:
                        raise

    def _sync(self, pod: Object) -> None:
        meta = pod["metadata"]
        name, namespace = meta["name"], meta["namespace"]
        if "deletionTimestamp" in meta:
            # Also with no grace: the server deletes in two writes, and stops between them if its client hangs up.
            if meta.get("deletionGracePeriodSeconds") or not meta.get("finalizers"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
                self._api.request("DELETE", PODS.path(namespace, name), options)
        elif pod["status"].get("phase") == "Pending":
            # If the pod has changed since, this version is refused and a later event brings us back.
            patch = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": self._admit(pod)}
            self._api.patch("Pod", name, patch, namespace, "status", STRATEGIC_PATCH)

    def _admit(self, pod: Object) -> Object:
        now = rfc3339(time.time())
        for reason, when in self._refusals:
            if when(pod):
                return {"phase": "Failed", "startTime": now, "reason": reason, "message": f"Pod was rejected: {reason}"}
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
