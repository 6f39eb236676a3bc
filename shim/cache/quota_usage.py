"""Applications, and what each queue, user and group uses. All of it derives from the ledger."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from sys import intern

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.copy_on_write import Forkable, new_generation, stored
from shim.cache.listers import Listers
from shim.cache.pod_info import PodInfo
from shim.model.membership import NOBODY, Membership
from shim.model.pod import Pod
from shim.model.sizing import Amounts
from shim.queues.placement import RECOVERY_QUEUE, RejectedError, Submission, may_submit, place
from shim.queues.tree import DEFAULT_CONFIG, Limit, Queue, QueueConfig

QUEUE_ACCOUNT = ""
"""The account of a Limit that stands for the queue itself."""

_GENERATED, _GENERATED_UNIQUE = "-autogen", "-uniqueautogen"


class App(Struct, frozen=True, gc=False):
    key: str
    """`namespace/id`. Anybody can write any id, so one counts only within its namespace."""
    origin: Pod
    """The pod that fixed its queue and user: the oldest that we have bound, or else the oldest."""
    lineage: tuple[Queue, ...]
    """Its leaf first, root last."""
    limits: tuple[Limit, ...]
    """Every pot that it is charged to: its queues', then its user's and its group's."""
    rejection: str = ""
    unconfirmed: bool = False
    """It was found running in a queue that would refuse it. Its queue is a guess, so none of its pods is evicted."""
    pods: int = 0
    charged: int = 0
    used: Mapping[str, int] = {}

    @property
    def id(self) -> str:
        return self.key.partition("/")[2]

    @property
    def queue(self) -> Queue:
        return self.lineage[0]

    @property
    def generated(self) -> bool:
        """Not an application in truth, only the pods of a namespace that name none."""
        return self.key.partition(" ")[0].endswith(_GENERATED)


class Usage(Struct, frozen=True, gc=False):
    used: Mapping[str, int] = {}
    apps: int = 0
    """Those that have something charged."""


_UNUSED = Usage()


def app_key(pod: Pod, unique: bool) -> str:
    return intern(f"{pod.namespace}/{_app_id(pod, unique)}")


def _app_id(pod: Pod, unique: bool) -> str:
    given = pod.membership.app_id
    if given.endswith(_GENERATED_UNIQUE):
        return f"{given.removesuffix(_GENERATED_UNIQUE)}-{pod.uid}"
    if not given and unique:
        return f"{pod.namespace[:26]}-{pod.uid}"
    return _shared_key(pod.namespace, pod.membership) if not given or given.endswith(_GENERATED) else given


@lru_cache(maxsize=2048)
def _shared_key(namespace: str, membership: Membership) -> str:
    """Unrelated pods share a generated id. Each still gets the queue that it asks for, as the user that it is."""
    parts = [membership.app_id or f"yunikorn-{namespace}{_GENERATED}"]
    parts += [f"queue={membership.queue}"] if membership.queue else []
    parts += [f"user={membership.user}"] if membership.user != NOBODY else []
    parts += [f"claims={membership.claimed[0]}"] if membership.claimed and membership.claimed[0] != NOBODY else []
    return " ".join(parts)


class QuotaUsage(Forkable):
    def __init__(self) -> None:
        self.config = DEFAULT_CONFIG
        self.apps: Map[str, App] = Map()
        self.usage: Map[tuple[str, str], Usage] = Map()
        """By account and queue, while not empty."""
        self.queues: Map[str, Queue] = Map()
        """Those that hold an application."""
        self.generation = 0
        """Of the last change to usage."""
        self.layout = 0
        """Stamp of the last time that applications may have moved to other queues or limits."""
        self._tenants: Map[str, int] = Map()

    def usage_of(self, queue: str, account: str = QUEUE_ACCOUNT) -> Usage:
        return self.usage.get((account, queue), _UNUSED)

    def move(self, old: PodInfo | None, new: PodInfo | None, listers: Listers) -> None:
        before, after = old if old and old.app else None, new if new and new.app else None
        if before and after and before.app == after.app:
            self._update(self.apps[after.app], before, after)
            return
        if before:
            self._update(self.apps[before.app], before, None)
        if after:
            self._update(self._app_for(after, listers), None, after)

    def charge_batch(self, entry: PodInfo, count: int) -> None:
        """For that many waiting pods like this one, which have just been placed."""
        app = self.apps[entry.app]
        change = tuple((resource, size * count) for resource, size in entry.pod.signature.requests)
        self._charge(app.limits, change, not app.charged)
        self.apps = self.apps.set(app.key, replace(app, charged=app.charged + count, used=_plus(app.used, change)))

    def reconfigure(self, config: QueueConfig, listers: Listers, namespace: str | None = None) -> None:
        """Place all applications afresh, or those of one namespace."""
        self.config, self.layout = config, new_generation()
        apps = [app for app in self.apps.values() if namespace in (None, app.origin.namespace)]
        for app in apps:
            self._remove(app)
        for app in sorted(apps, key=lambda each: _seniority(each.origin)):
            self._add(self._placed(app, listers))

    def _app_for(self, entry: PodInfo, listers: Listers) -> App:
        app = self.apps.get(entry.app)
        if app is None:
            return self._add(self._placed(App(entry.app, entry.pod, (), ()), listers))
        if _seniority(entry.pod) >= _seniority(app.origin):
            return app
        # Lists come in name order, so the first pod of an application need not be the first that we see.
        if entry.pod.membership == app.origin.membership:
            return replace(app, origin=entry.pod)
        self._remove(app)
        self.layout = new_generation()
        return self._add(self._placed(replace(app, origin=entry.pod), listers))

    def _update(self, app: App, old: PodInfo | None, new: PodInfo | None) -> None:
        refund = old.pod.signature.requests if old and old.node else ()
        charge = new.pod.signature.requests if new and new.node else ()
        if new and new.pod.membership.recorded_queue and new.pod.membership.recorded_queue == app.queue.path:
            app = replace(app, origin=min(app.origin, new.pod, key=_seniority))
        if not (old and new):
            app = replace(app, pods=app.pods + (1 if new else -1))
        if refund != charge:
            change = charge if not refund else (*charge, *_negated(refund))
            charged = app.charged + bool(charge) - bool(refund)
            self._charge(app.limits, change, bool(charged) - bool(app.charged))
            app = replace(app, charged=charged, used=_plus(app.used, change))
        if app.pods:
            self.apps = self.apps.set(app.key, app)
        else:
            self._remove(app)

    def _placed(self, app: App, listers: Listers) -> App:
        pod, rejection = app.origin, ""
        who, annotations = pod.membership, listers.namespace_annotations(pod.namespace)
        submission = Submission(who.queue, who.user, who.groups, pod.namespace, annotations, who.claimed)
        path = recorded = who.recorded_queue if pod.node else ""
        configured = self.config.queues.get(recorded)
        keeps = recorded and not app.generated and self.config.custom and not (configured and not configured.is_leaf)
        seen_there = app.lineage and app.queue.path == recorded
        unconfirmed = bool(keeps and not seen_there and not self._admits(submission, recorded))
        if unconfirmed or not keeps:
            try:
                path = place(self.config, submission, self.queues)
            except RejectedError as error:
                path, rejection = RECOVERY_QUEUE, str(error)
        lineage = self.config.resolve_lineage(path, annotations)
        pots = (Limit(QUEUE_ACCOUNT, queue.path, queue.max, queue.max_applications) for queue in lineage)
        limits = (*pots, *self.config.limits(lineage[0].path, who.user, who.groups, who.claimed))
        return replace(app, lineage=lineage, limits=limits, rejection=rejection, unconfirmed=unconfirmed)

    def _admits(self, submission: Submission, path: str) -> bool:
        """Could the pod have been bound in that queue? Its owner can rewrite the annotation that says so."""
        config = self.config
        if not may_submit(config, path, submission.user, submission.groups):
            return False
        unused = all(rule.name == "fixed" and not path.endswith(rule.value) for rule in config.rules)
        if unused or config.resolve(path, {}).draining:  # no rule gives it to anybody, so it is nobody else's
            return True
        for queue in (submission.queue, path):
            with suppress(RejectedError):
                if place(config, dataclasses.replace(submission, queue=queue), self.queues) == path:
                    return True
        return False

    def _add(self, app: App) -> App:
        self.apps = self.apps.set(app.key, app)
        for queue in app.lineage:
            self.queues = self.queues.set(queue.path, queue)
            self._tenants = self._tenants.set(queue.path, self._tenants.get(queue.path, 0) + 1)
        if app.charged:
            self._charge(app.limits, tuple(app.used.items()), 1)
        return app

    def _remove(self, app: App) -> None:
        self.apps = self.apps.delete(app.key)
        for queue in app.lineage:
            self._tenants = stored(self._tenants, queue.path, self._tenants[queue.path] - 1 or None)
            if queue.path not in self._tenants:
                self.queues = self.queues.delete(queue.path)
        if app.charged:
            self._charge(app.limits, _negated(tuple(app.used.items())), -1)

    def _charge(self, limits: tuple[Limit, ...], change: Amounts, apps: int) -> None:
        for limit in limits:
            pot = limit.account, limit.queue
            usage = self.usage.get(pot, _UNUSED)
            used = _plus(usage.used, change)
            self.usage = self.usage.set(pot, Usage(used, usage.apps + apps)) if used else self.usage.delete(pot)
        self.generation = new_generation()


def _seniority(pod: Pod) -> tuple[bool, bool, float, str]:
    return not (pod.node and pod.membership.recorded_queue), pod.membership.placeholder, pod.created, pod.key


def _negated(amounts: Amounts) -> Amounts:
    return tuple((resource, -size) for resource, size in amounts)


def _plus(used: Mapping[str, int], change: Amounts) -> dict[str, int]:
    total = {**used}
    for resource, size in change:
        total[resource] = after = total.get(resource, 0) + size
        if not after:
            del total[resource]
    return total
