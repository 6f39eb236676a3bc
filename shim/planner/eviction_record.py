"""Who was evicted for whom, and why. The event, the log, the metrics and the dashboard all read this one record."""

from typing import Literal

from msgspec import Struct

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.model.text import printable

Ground = Literal["priority", "guarantee", "overrun"]

_LONGEST_USER = 253
"""It comes from an annotation, which can be very long."""


class Party(Struct, frozen=True, gc=False):
    """A pod, by its names alone, so that a record keeps no pod alive."""

    uid: str
    namespace: str
    name: str
    scheduler: str
    queue: str = ""
    user: str = ""
    """Another scheduler's pod has neither."""

    @classmethod
    def of(cls, state: State, entry: PodInfo) -> "Party":
        pod, app = entry.pod, state.quotas.apps.get(entry.app)
        whose = (app.queue.path, app.origin.membership.user[:_LONGEST_USER]) if app else ()
        return cls(pod.uid, pod.namespace, pod.name, pod.scheduler, *whose)

    def __str__(self) -> str:
        whose = f"queue {self.queue}, user {self.user}" if self.queue else f"of {self.scheduler}"
        return f"pod {self.namespace}/{self.name} ({whose})"


class EvictionRecord(Struct, frozen=True, gc=False):
    at: float
    victim: Party
    preemptor: Party
    """Of a gang, the member that leads it."""
    node: str
    """The victim's."""
    law: Ground
    because: str
    """The law in words, with its figures. `its` means the preemptor's."""

    @property
    def note(self) -> str:
        """It begins as kube-scheduler's does."""
        begins = f"Preempted by pod {self.preemptor.uid} on node {self.node}"
        return printable(f"{begins}: {self.preemptor} evicts {self.victim}, because {self.because}")
