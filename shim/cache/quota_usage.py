"""What each application, queue, user and group uses. All of it derives from the pods."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Self, TypeVar

from immutables import Map
from msgspec import Struct
from msgspec.structs import replace

from shim.cache.application import DEPARTING, QUEUE_ACCOUNT, App, Transient, seniority
from shim.cache.application_grace import Grace
from shim.cache.application_placement import grounds_of, key_of, placed, placed_like, submission_of
from shim.cache.claim_payers import ClaimPayers
from shim.cache.copy_on_write import Forkable, new_generation, stored
from shim.cache.listers import Listers
from shim.cache.nodes import NodeInfo
from shim.cache.pod_info import HELD, PodInfo, Status, summed
from shim.model.flavor_keys import Flavor, flavor_of, on_flavor
from shim.model.pod import Pod
from shim.model.sizing import Amounts
from shim.queues.draining import Running
from shim.queues.tree import DEFAULT_CONFIG, Limit, Queue, QueueConfig

K = TypeVar("K")


class Usage(Struct, frozen=True, gc=False):
    used: Mapping[str, int] = {}
    apps: int = 0
    """Those that have something charged."""


_UNUSED = Usage()


class QuotaUsage(Forkable):
    def __init__(self) -> None:
        self.config = DEFAULT_CONFIG
        self.apps: Map[str, App] = Map()
        self.usage: Map[tuple[str, str], Usage] = Map()
        """By account and queue, while not empty."""
        self.transient: Map[tuple[str, str], Mapping[Transient, int]] = Map()
        """The applications' `transient`, likewise."""
        self.queues: Map[str, Queue] = Map()
        """Those that hold an application."""
        self.generation = 0
        """Of the last change to usage."""
        self.layout = 0
        """The generation of the last time that any application may have moved to other queues or limits."""
        self.moved: Map[str, int] = Map()
        """The same by application, for one that moves before it starts. Any tenant can cause that, at any rate."""
        self.flavor_keys: tuple[str, ...] = ()
        """Those that usage is counted under, in all queues."""
        self.flavors: Map[str, Flavor] = Map()
        """By node, where any of them counts. A node that is gone has no labels."""
        self.payers = ClaimPayers()
        self.grace = Grace()
        self._tenants: Map[str, int] = Map()

    def cost(self, entry: PodInfo, flavor: Flavor = ()) -> Amounts:
        """What a pod costs its queues on its node, or would on one of that flavor. All usage is a sum of these."""
        requests = entry.pod.signature.requests
        if entry.claims:
            requests = summed((requests, *(each.amounts for each in self.payers.owed_by(entry))))
        return on_flavor(requests, flavor or self.flavors.get(entry.node, ())) if self.flavor_keys else requests

    def total_cost(self, entries: Iterable[PodInfo]) -> Counter[str]:
        return Counter(dict(summed(map(self.cost, entries))))

    def transient_usage(self, entry: PodInfo | None) -> tuple[tuple[Transient, int], ...]:
        if not (entry and entry.node and (entry.status in HELD or entry.departing)):
            return ()
        kind = entry.status if entry.status in HELD else DEPARTING
        return tuple(((kind, key), size) for key, size in self.cost(entry))

    def relabel(self, node: NodeInfo) -> None:
        """Charge its pods afresh, if its labels or the keys now give it another flavor."""
        flavor = flavor_of(self.flavor_keys, node.node.labels) if node.node else ()
        if flavor == self.flavors.get(node.name, ()):
            return
        entries = [entry for entry in node.entries.values() if entry.app]
        for entry in entries:
            self._update(self.apps[entry.app], entry, entry.unassigned())
        self.flavors, self.generation = stored(self.flavors, node.name, flavor or None), new_generation()
        for entry in entries:
            self._update(self.apps[entry.app], entry.unassigned(), entry)

    def count_under(self, keys: tuple[str, ...], nodes: Iterable[NodeInfo]) -> None:
        if keys != self.flavor_keys:
            self.flavor_keys = keys
            for node in nodes:
                self.relabel(node)

    def usage_of(self, queue: str, account: str = QUEUE_ACCOUNT) -> Usage:
        return self.usage.get((account, queue), _UNUSED)

    def places_taken(self, limit: Limit, asker: App) -> int:
        """Under its `maxapplications`, by others than this application, which does not run."""
        resting = (key for key in self.grace.keepers(limit) if not (key in self.apps and self.apps[key].charged))
        return self.usage_of(limit.queue, limit.account).apps + sum(key != asker.key for key in resting)

    def begin_grace(self, ended: PodInfo) -> None:
        """Before a pod that has ended is dropped."""
        if (app := self.apps.get(ended.app)) and app.queue.application_grace and app.placed <= 1:
            self.grace = self.grace.begun(app.key, app.limits, app.queue.application_grace)

    def end_grace(self, now: float) -> None:
        self.grace, self.generation = self.grace.at(now), new_generation()

    def key_of(self, pod: Pod, key: str, listers: Listers) -> str:
        return key_of(pod, key, self.apps.get(key), self.config, self.queues, listers) if self.config.custom else key

    def running(self, listers: Listers) -> Iterator[Running]:
        """The applications that use a queue which is known to be theirs."""
        for app in self.apps.values():
            if app.charged and not (app.rejection or app.unconfirmed):
                yield Running(app.rules_key, submission_of(app.origin, listers), app.lineage)

    def lasting(self, queue: str, resource: str, account: str = QUEUE_ACCOUNT, without: Iterable[Status] = ()) -> int:
        """What will be used once the departing pods have gone. Holds count, unless their status is left out."""
        used = self.usage.get((account, queue), _UNUSED).used.get(resource, 0)
        if transient := self.transient.get((account, queue)):
            for kind in (DEPARTING, *without):
                used -= transient.get((kind, resource), 0)
        return used

    def move(self, old: PodInfo | None, new: PodInfo | None, listers: Listers) -> None:
        before, after = old if old and old.app else None, new if new and new.app else None
        earlier = self
        if (before and before.claims) or (after and after.claims):
            earlier = self.fork()
            self.payers, others = self.payers.after(before, after)
            for entry in others:
                self._update(self.apps[entry.app], entry, entry, earlier)
        if before and after and before.app == after.app:
            self._update(self.apps[after.app], before, after, earlier)
            return
        if after:
            self._update(self._app_for(after, listers), None, after)
        if before:
            self._update(app := self.apps[before.app], before, None, earlier)
            if self.config.kept and before.app not in self.apps:
                self._forget_drained(app.lineage, listers)

    def charge_batch(self, entries: list[PodInfo]) -> None:
        """For waiting pods of one application, which have just been placed."""
        app, change = self.apps[entries[0].app], tuple(self.total_cost(entries).items())
        self._charge(app.limits, change, not app.charged)
        app = replace(app, charged=app.charged + len(entries), used=_plus(app.used, change))
        self.apps = self.apps.set(app.key, app)

    def reconfigure(self, config: QueueConfig, listers: Listers, namespace: str | None = None) -> None:
        """Place all applications afresh, or those of one namespace."""
        self.config, self.layout = config, new_generation()
        apps = [app for app in self.apps.values() if namespace in (None, app.origin.namespace)]
        for app in apps:
            self._remove(app)
        known: dict[Hashable, App] = {}
        for app in sorted(apps, key=lambda each: seniority(each.origin)):
            key = grounds_of(app, config), len(self.queues)  # a queue that one is put in may change the next one's
            known[key] = self._add(placed_like(app, known[key]) if key in known else self._placed(app, listers))

    def resubmit(self, key: str, origin: Pod, listers: Listers) -> None:
        """Place one application afresh, as this pod asks."""
        self._remove(before := self.apps[key])
        after = self._add(self._placed(replace(before, origin=origin), listers))
        if _treatment(after) == _treatment(before):
            return
        if before.placed:
            self.layout = new_generation()
        else:
            self.moved = self.moved.set(key, new_generation())

    def _app_for(self, entry: PodInfo, listers: Listers) -> App:
        app = self.apps.get(entry.app)
        if app is None:
            return self._add(self._placed(App(entry.app, entry.pod, (), ()), listers))
        if seniority(entry.pod) >= seniority(app.origin):
            return app
        # Lists come in name order, so the first pod of an application need not be the first that we see.
        if entry.pod.membership == app.origin.membership and app.key not in self.config.homes:
            return replace(app, origin=entry.pod)
        self.resubmit(app.key, entry.pod, listers)
        return self.apps[app.key]

    def _update(self, app: App, old: PodInfo | None, new: PodInfo | None, earlier: Self | None = None) -> None:
        """`earlier` knows what `old` cost, if its claims have changed hands since."""
        earlier = earlier or self
        refund = earlier.cost(old) if old and old.node and not old.overdue else ()
        charge = self.cost(new) if new and new.node and not new.overdue else ()
        if new and new.pod.membership.recorded_queue and new.pod.membership.recorded_queue == app.queue.path:
            app = replace(app, origin=min(app.origin, new.pod, key=seniority))
        if not (old and new):
            app = replace(app, pods=app.pods + (1 if new else -1))
        if refund != charge:
            change = charge if not refund else (*charge, *_negated(refund))
            charged = app.charged + bool(charge) - bool(refund)
            self._charge(app.limits, change, bool(charged) - bool(app.charged))
            app = replace(app, charged=charged, used=_plus(app.used, change))
        if (before := earlier.transient_usage(old)) != (after := self.transient_usage(new)):
            self._charge_transient(app.limits, shift := (*after, *_negated(before)))
            app = replace(app, transient=_plus(app.transient, shift))
        if app.pods:
            self.apps = self.apps.set(app.key, app)
        else:
            self._remove(app)
            self.moved = stored(self.moved, app.key, None) if app.key in self.moved else self.moved

    def _placed(self, app: App, listers: Listers) -> App:
        return placed(app, self.config, self.queues, listers)

    def _forget_drained(self, lineage: tuple[Queue, ...], listers: Listers) -> None:
        """After an application's end. A queue that was given children is drained once none is left in it itself."""
        kept, path = self.config.kept, lineage[0].path
        drained = {queue.path for queue in lineage if queue.path in kept and queue.path not in self.queues}
        if path in kept and path in self.config.queues and all(app.queue.path != path for app in self.apps.values()):
            drained.add(path)
        if drained:
            rest = {path: queue for path, queue in kept.items() if path not in drained}
            self.reconfigure(dataclasses.replace(self.config, kept=rest), listers)

    def _add(self, app: App) -> App:
        self.apps = self.apps.set(app.key, app)
        for queue in app.lineage:
            self.queues = self.queues.set(queue.path, queue)
            self._tenants = self._tenants.set(queue.path, self._tenants.get(queue.path, 0) + 1)
        if app.charged:
            self._charge(app.limits, tuple(app.used.items()), 1)
            self._charge_transient(app.limits, tuple(app.transient.items()))
        return app

    def _remove(self, app: App) -> None:
        self.apps = self.apps.delete(app.key)
        for queue in app.lineage:
            self._tenants = stored(self._tenants, queue.path, self._tenants[queue.path] - 1 or None)
            if queue.path not in self._tenants:
                self.queues = self.queues.delete(queue.path)
        if app.charged:
            self._charge(app.limits, _negated(tuple(app.used.items())), -1)
            self._charge_transient(app.limits, _negated(tuple(app.transient.items())))

    def _charge_transient(self, limits: tuple[Limit, ...], change: tuple[tuple[Transient, int], ...]) -> None:
        for key in ((limit.account, limit.queue) for limit in limits):
            self.transient = stored(self.transient, key, _plus(self.transient.get(key, {}), change) or None)
        self.generation = new_generation()

    def _charge(self, limits: tuple[Limit, ...], change: Amounts, apps: int) -> None:
        for limit in limits:
            account = limit.account, limit.queue
            usage = self.usage.get(account, _UNUSED)
            used = _plus(usage.used, change)
            self.usage = self.usage.set(account, Usage(used, usage.apps + apps)) if used else self.usage.delete(account)
        self.generation = new_generation()


def _treatment(app: App) -> tuple[object, ...]:
    """What decides whether its pods may start or be evicted."""
    return app.limits, app.rejection, app.unconfirmed, app.origin.membership.user


def _negated(amounts: tuple[tuple[K, int], ...]) -> tuple[tuple[K, int], ...]:
    return tuple((resource, -size) for resource, size in amounts)


def _plus(used: Mapping[K, int], change: tuple[tuple[K, int], ...]) -> dict[K, int]:
    total = {**used}
    for resource, size in change:
        total[resource] = after = total.get(resource, 0) + size
        if not after:
            del total[resource]
    return total
