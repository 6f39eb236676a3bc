"""An application: the pods that share a queue, a user and limits."""

from collections.abc import Hashable, Mapping

from msgspec import Struct

from shim.cache.pod_info import HELD
from shim.model.pod import Pod
from shim.model.quantity import PODS
from shim.model.selectors import EVERYTHING, Selector
from shim.queues.tree import Limit, Queue

QUEUE_ACCOUNT = ""
"""The account of a Limit that stands for the queue itself."""
SHARE_OF = "share of "
"""Before a user's name, the account of a Limit that limits nothing. It counts usage in a leaf with a half-life."""

DEPARTING = "departing"
"""Usage that is about to end. The other transient usage is that of holds, under their status."""
Transient = tuple[Hashable, str]

GENERATED = "-autogen"
LEFT_IN = " in="


class App(Struct, frozen=True, gc=False):
    key: str
    """`namespace/id`: see `application_keys.py`."""
    origin: Pod
    """The pod that fixed its queue and user: the oldest that we have bound, or else the oldest."""
    lineage: tuple[Queue, ...]
    """Its leaf first, root last."""
    limits: tuple[Limit, ...]
    """Every limit that it is charged to: its queues', their heirs', then its user's and its group's in both."""
    rejection: str = ""
    unconfirmed: bool = False
    """It was found running in a queue that would refuse it, or whose settings are lost. None of its pods is evicted."""
    nodes: Selector = EVERYTHING
    """The nodes that all its queues allow."""
    flavor_keys: tuple[str, ...] = ()
    """Those that its limits and guarantees name. Without any, it need not care what a node makes a pod cost."""
    pods: int = 0
    charged: int = 0
    used: Mapping[str, int] = {}
    transient: Mapping[Transient, int] = {}
    """The part of `used` that is DEPARTING, NOMINATED or RESERVED, by that and the resource."""

    @property
    def id(self) -> str:
        return self.key.partition("/")[2]

    @property
    def queue(self) -> Queue:
        return self.lineage[0]

    @property
    def placed(self) -> int:
        """How many of its pods are bound or assumed."""
        return self.charged - sum(self.transient.get((status, PODS), 0) for status in HELD)

    @property
    def generated(self) -> bool:
        """Not an application in truth, only the pods of a namespace that name none."""
        return is_generated(self.key)

    @property
    def rules_key(self) -> str:
        """Its key, but for the pods of a generated application that an edit has left in their old queue."""
        return self.key.partition(LEFT_IN)[0] if self.generated and self.origin.node else self.key


def is_generated(key: str) -> bool:
    return key.partition(" ")[0].endswith(GENERATED)


def seniority(pod: Pod) -> tuple[bool, bool, bool, bool, bool, float, str]:
    """The least of an application's pods is its origin."""
    return (
        not (pod.node and pod.membership.recorded_queue),
        pod.membership.placeholder and not pod.membership.placeholder_of,  # YuniKorn's own do not name the user
        not pod.node,
        pod.membership.placeholder,
        pod.owner is not None and pod.owner.kind == "Pod",  # an executor may be made in the same second as its driver
        pod.created,
        pod.key,
    )
