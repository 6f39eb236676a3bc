"""The objects that are only looked up: namespaces, classes, Services, controllers, budgets and plugins' kinds."""

from collections.abc import Hashable, Iterable
from typing import Any

from immutables import Map

from shim.cache.copy_on_write import Forkable, new_generation, stored
from shim.cache.selector_index import SelectorIndex
from shim.model.change import Change
from shim.model.objects import Budget, Namespace, PodSet, PriorityClass, ResourceQuota
from shim.model.pod import Pod
from shim.model.resources import (
    DISRUPTION_BUDGETS,
    NAMESPACES,
    PRIORITY_CLASSES,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    RESOURCE_QUOTAS,
    SERVICES,
    STATEFUL_SETS,
    Resource,
)
from shim.model.selectors import EVERYTHING, Labels, Selector

_CONTROLLERS = {each.key: each.kind for each in (REPLICA_SETS, STATEFUL_SETS, REPLICATION_CONTROLLERS)}
_NO_LABELS = Labels()
TRUSTS_DAEMON_SETS = "shim-scheduler/trust-daemonsets"


class Listers(Forkable):
    def __init__(self) -> None:
        self.namespaces: Map[str, Namespace] = Map()
        self.priority_classes: Map[str, PriorityClass] = Map()
        self.budgets: Map[str, Budget] = Map()
        self.services: Map[str, PodSet] = Map()
        self.controllers: Map[tuple[str, str], PodSet] = Map()
        self.selection_generation = 0
        """Of the last change to what a pod's rules select: namespaces, Services and controllers."""
        self._resource_quotas: Map[str, Map[str, ResourceQuota]] = Map()
        self._objects: Map[tuple[str, str], Any] = Map()
        self._generations: Map[str, int] = Map()
        self._budgets: SelectorIndex[str] = SelectorIndex()
        self._services: SelectorIndex[str] = SelectorIndex()

    def observe(self, change: Change) -> None:
        key, value = change.key, change.value
        if change.kind == PRIORITY_CLASSES.key:
            self.priority_classes = stored(self.priority_classes, key, change.value_as(PriorityClass))
        elif change.kind == DISRUPTION_BUDGETS.key:
            budget = change.value_as(Budget)
            self._budgets = _refiled(self._budgets, key, self.budgets.get(key), budget)
            self.budgets = stored(self.budgets, key, budget)
        elif change.kind == RESOURCE_QUOTAS.key:
            namespace = key.partition("/")[0]
            quotas = stored(self._resource_quotas.get(namespace, Map()), key, change.value_as(ResourceQuota))
            self._resource_quotas = stored(self._resource_quotas, namespace, quotas or None)
        elif change.kind == NAMESPACES.key:
            if self.namespaces.get(key) != value:
                self.namespaces = stored(self.namespaces, key, change.value_as(Namespace))
                self.selection_generation = new_generation()
        elif change.kind == SERVICES.key:
            service = change.value_as(PodSet)
            self._services = _refiled(self._services, key, self.services.get(key), service)
            self.services, self.selection_generation = stored(self.services, key, service), new_generation()
        elif kind := _CONTROLLERS.get(change.kind):
            if self.controllers.get((kind, key)) != value:
                self.controllers = stored(self.controllers, (kind, key), change.value_as(PodSet))
                self.selection_generation = new_generation()
        elif self._objects.get((change.kind, key)) != value:
            self._objects = stored(self._objects, (change.kind, key), value)
            self._generations = self._generations.set(change.kind, new_generation())

    def get(self, kind: Resource, key: str) -> Any:
        """An object of a kind that a plugin has declared, or None."""
        return self._objects.get((kind.key, key))

    def all_of(self, kind: Resource) -> list[Any]:
        wanted = kind.key
        return [each for (its_kind, _), each in self._objects.items() if its_kind == wanted]

    def generation_of(self, kinds: Iterable[Resource]) -> Hashable:
        return tuple(self._generations.get(kind.key) for kind in kinds)

    def resource_quotas_in(self, namespace: str) -> list[ResourceQuota]:
        return [quota for _, quota in sorted(self._resource_quotas.get(namespace, Map()).items())]

    def namespace_labels(self, name: str) -> Labels:
        namespace = self.namespaces.get(name)
        return namespace.labels if namespace else _NO_LABELS

    def namespace_annotations(self, name: str) -> Map[str, str]:
        namespace = self.namespaces.get(name)
        return namespace.annotations if namespace else Map()

    def trusts_daemon_sets(self, namespace: str) -> bool:
        """A tenant can name any owner, and often create a true DaemonSet. Only an administrator labels a namespace."""
        return namespace == "kube-system" or self.namespace_labels(namespace).get(TRUSTS_DAEMON_SETS) == "true"

    def priority_of(self, pod: Pod) -> int:
        """The API server fills in `spec.priority`. Where it has not, do as it would."""
        if pod.priority is not None:
            return pod.priority
        if pod.priority_class:
            named = self.priority_classes.get(pod.priority_class)
            return named.value if named else 0
        return min((each.value for each in self.priority_classes.values() if each.is_default), default=0)

    def allows_preemption(self, pod: Pod) -> bool:
        if pod.membership.allow_preemption is not None:
            return pod.membership.allow_preemption
        named = self.priority_classes.get(pod.priority_class)
        return named is None or named.allow_preemption is not False

    def budgets_of(self, pod: Pod) -> list[Budget]:
        keys = self._budgets.candidates(pod.namespace, pod.labels)
        return [self.budgets[key] for key in keys if _selects(self.budgets[key], pod)]

    def budgets_counting(self, pod: Pod) -> list[Budget]:
        """Those that the eviction API would charge. It refuses a pod that has several."""
        budgets = self.budgets_of(pod) if self.budgets and pod.phase != "Pending" and not pod.deleting else []
        return [] if len(budgets) == 1 and not pod.ready and budgets[0].ignores_unready else budgets

    def siblings_of(self, pod: Pod) -> Selector:
        """What its Services and its controller select together; EVERYTHING if it has neither."""
        selector = EVERYTHING
        for key in self._services.candidates(pod.namespace, pod.labels) if self.services else ():
            if _selects(self.services[key], pod):
                selector &= self.services[key].selector
        if pod.owner and (controller := self.controllers.get((pod.owner.kind, f"{pod.namespace}/{pod.owner.name}"))):
            selector &= controller.selector
        return selector


def _selects(owner: PodSet | Budget, pod: Pod) -> bool:
    return owner.key.partition("/")[0] == pod.namespace and owner.selector.matches(pod.labels)


def _refiled(
    index: SelectorIndex[str], key: str, old: PodSet | Budget | None, new: PodSet | Budget | None
) -> SelectorIndex[str]:
    namespace = frozenset([key.partition("/")[0]])
    if old:
        index = index.remove(key, namespace, old.selector)
    return index.add(key, namespace, new.selector) if new else index
