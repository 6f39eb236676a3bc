"""The sandbox's stand-in kubelet, which a test can pause or make reject pods."""

import threading
import time
from collections.abc import Callable

from shim.kube.timestamps import rfc3339
from shim.sandbox import kubelet
from shim.sandbox.api import Api
from shim.sandbox.objects import Object


class Kubelet(kubelet.Kubelet):
    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._refusals: list[tuple[str, Callable[[Object], bool]]] = []
        self._turn = threading.Condition()
        self._paused = False

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self.resume()
        super().__exit__()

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

    def _sync(self, pod: Object) -> None:
        with self._turn:
            self._turn.wait_for(lambda: not self._paused)
            if not self._stopped.is_set():
                super()._sync(pod)

    def _admit(self, pod: Object) -> Object:
        now = rfc3339(time.time())
        for reason, when in self._refusals:
            if when(pod):
                return {"phase": "Failed", "startTime": now, "reason": reason, "message": f"Pod was rejected: {reason}"}
        return super()._admit(pod)
