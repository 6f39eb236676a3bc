"""A stand-in kubelet that follows the pods in a thread. A test can pause it, or make it reject pods."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Self

from e2e.support.api import Api, Watch
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.timestamps import rfc3339
from shim.sandbox.kubelet import running_status, sync_pod
from shim.sandbox.objects import Object


class Kubelet:
    """A context manager. Pods are taken one at a time, in the order in which they were bound."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)
        self._stopped = threading.Event()
        self._watch: Watch | None = None
        self._refusals: list[tuple[str, Callable[[Object], bool]]] = []
        self._turn = threading.Condition()
        self._paused = False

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
                if event["type"] in ("ADDED", "MODIFIED"):
                    sync_pod(self._api, event["object"], self._admit)

    def _admit(self, pod: Object) -> Object:
        now = rfc3339(time.time())
        for reason, when in self._refusals:
            if when(pod):
                return {"phase": "Failed", "startTime": now, "reason": reason, "message": f"Pod was rejected: {reason}"}
        return running_status(pod)
