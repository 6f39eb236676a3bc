"""With a queue configuration: a walk down the queue tree, in YuniKorn's order but with guarantees before priorities."""

from collections.abc import Hashable, Mapping

from shim.cache.application import QUEUE_ACCOUNT, SHARE_OF
from shim.cache.columns import ALL_ROWS
from shim.cache.fair_share import capacity_of, dominant_share, orders_by_history, without_holds
from shim.cache.guarantees import Entitlement, entitlement, is_owed
from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.flavors import pod_flavors
from shim.framework.heap import Heap, Key
from shim.framework.node_attributes import NodeIndex
from shim.framework.queued_group import QueuedGroup
from shim.model.sizing import Amounts
from shim.queues.tree import Queue


class _Branch:
    """A queue or an application, while it has a ready group. A leaf with a half-life has its users between them."""

    __slots__ = (
        "account",
        "app",
        "by_priority",
        "children",
        "entitlement",
        "lineage",
        "offer",
        "oldest",
        "parent",
        "priority",
        "promotion",
        "queue",
        "used",
        "user",
    )

    def __init__(self, parent: "_Branch | None", lineage: tuple[Queue, ...], user: str, app: str) -> None:
        self.parent, self.lineage, self.queue, self.user, self.app = parent, lineage, lineage[0], user, app
        self.account = SHARE_OF + user if user and not app else QUEUE_ACCOUNT
        self.children: Heap[_Branch | QueuedGroup] = Heap()
        self.by_priority: Heap[_Branch] = Heap()
        """The same branches, where the queue does not sort them by priority."""
        self.priority = 0
        self.promotion = 0
        """Of the pod that an application would offer. A queue has none, so it counts only within a leaf."""
        self.oldest: Key = ()
        """The age and name of the pod that it would offer."""
        self.offer: Amounts = ()
        """What that pod, or its gang, requests."""
        self.entitlement = Entitlement.BORROWING
        self.used: Mapping[str, int] = {}
        """As of when it was last ranked."""


class HierarchicalSort:
    """Each branch keeps its children in a heap, so a placement re-ranks only its own path."""

    def __init__(self) -> None:
        self._branches: dict[tuple[str, str, str], _Branch] = {}
        self._branch_of: dict[QueuedGroup, _Branch] = {}
        self._root: _Branch | None = None
        self._capacity: dict[str, float] = {}
        self._layout = self._usage = -1
        self._transient: object = None
        self._history: object = None
        self._index = NodeIndex()

    def first(self) -> QueuedGroup | None:
        found: _Branch | QueuedGroup | None = self._root
        while isinstance(found, _Branch):
            found = found.children.first() if found.children else None
        return found

    def put(self, group: QueuedGroup, state: State) -> None:
        entry = state.pods[group.pods.first()]
        app = state.quotas.apps[entry.app]
        leaf = self._branch_of.get(group)
        user = app.origin.membership.user if app.queue.halflife else ""
        if leaf is None or (leaf.queue.path, leaf.user, leaf.app) != (app.queue.path, user, app.key):
            self.remove(group, state)
            leaf = self._branch_of[group] = self._branch(app.lineage, user, app.key)
        leaf.children.put(group, (-entry.pod.membership.promotion, *group.rank))
        self._rerank(leaf, state)

    def remove(self, group: QueuedGroup, state: State) -> None:
        if leaf := self._branch_of.pop(group, None):
            leaf.children.remove(group)
            self._rerank(leaf, state)

    def batch_of(self, first: QueuedGroup, most: int) -> list[str]:
        """Each placement changes the shares, so only a group that is alone has a batch."""
        return first.pods.leading(most) if len(self._branch_of) == 1 else []

    def place_of(self, group: QueuedGroup, state: State) -> tuple[Hashable, Key]:
        """An application is a line of its own if its place depends on its usage, or on which groups are ready."""
        entry = state.pods[group.pods.first()]
        app, promotion = state.quotas.apps[entry.app], entry.pod.membership.promotion
        queue = app.queue
        if (queue.fair and app.charged) or (app.generated and (queue.fair or not queue.sort_by_priority)):
            return (app.key, promotion), ()
        line = queue.path, app.origin.membership.user if queue.halflife else "", promotion
        return line, () if queue.fair else (entry.pod.created if app.generated else app.origin.created,)

    def refresh(self, state: State) -> None:
        resized = state.nodes.layout != self._layout
        if resized:
            capacity = capacity_of(state)
            resized, self._capacity, self._layout = capacity != self._capacity, capacity, state.nodes.layout
        aged = state.history is not self._history and any(queue.halflife for queue in state.quotas.queues.values())
        self._history = state.history
        if resized or aged or state.quotas.generation != self._usage:
            moved = resized or aged or state.quotas.transient is not self._transient
            self._usage, self._transient = state.quotas.generation, state.quotas.transient
            for branch in list(self._branches.values()):
                if (branch.queue.fair or not branch.app) and (moved or branch.used is not _used(branch, state)):
                    self._rerank(branch, state)

    def _branch(self, lineage: tuple[Queue, ...], user: str = "", app: str = "") -> _Branch:
        branch = self._branches.get((lineage[0].path, user, app))
        if branch is None:
            above = lineage if app or user else lineage[1:]
            parent = self._branch(above, user if app else "") if above else None
            branch = self._branches[lineage[0].path, user, app] = _Branch(parent, lineage, user, app)
            self._root = self._root if parent else branch
        return branch

    def _rerank(self, branch: _Branch, state: State) -> None:
        while parent := branch.parent:
            if branch.children:
                _sum_up(branch, state, self._index)
                measure = self._measure(branch, state)
                order = (-branch.priority, measure) if parent.queue.sort_by_priority else (measure, -branch.priority)
                parent.children.put(branch, (branch.entitlement, -branch.promotion, *order, *branch.oldest))
                if not parent.queue.sort_by_priority:
                    # A promoted pod must not go on the priority of those that it has passed.
                    parent.by_priority.put(branch, (-branch.promotion, -branch.priority))
            else:
                parent.children.remove(branch)
                parent.by_priority.remove(branch)
                del self._branches[branch.queue.path, branch.user, branch.app]
            branch = parent

    def _measure(self, branch: _Branch, state: State) -> float:
        """An application's age in a FIFO queue; otherwise the branch's largest share of any resource."""
        if branch.app and not branch.queue.fair:
            app = state.quotas.apps.get(branch.app)
            # A generated application lasts as long as its namespace, which says nothing of how long its pods waited.
            return app.origin.created if app and not app.generated else float(branch.oldest[0])
        branch.used = _used(branch, state)
        remembers = not branch.app and branch.parent and orders_by_history(state, branch.parent.queue)
        amounts = self._with_history(branch, state) if remembers else branch.used
        return dominant_share(amounts, branch.lineage, self._capacity)

    def _with_history(self, branch: _Branch, state: State) -> Mapping[str, float]:
        """History alone would give one of them the whole of a burst."""
        history = state.history.average((branch.queue.path, branch.user))
        held = without_holds(branch.used, state.quotas.transient.get((branch.account, branch.queue.path), {}))
        return {resource: history.get(resource, 0) + held.get(resource, 0) for resource in (*history, *held)}


def _used(branch: _Branch, state: State) -> Mapping[str, int]:
    app = state.quotas.apps.get(branch.app)
    return app.used if app else state.quotas.usage_of(branch.queue.path, branch.account).used


def _offer(entry: PodInfo, state: State, index: NodeIndex) -> Amounts:
    """Its cost on the flavor that it would get. To be owed one model is no claim on another that is free."""
    app = state.quotas.apps.get(entry.app)
    if not (app and app.flavor_keys and (flavors := pod_flavors(index, state, entry))):
        return entry.demand
    free = state.nodes.free.cover(entry.pod.signature.requests, ALL_ROWS)
    open_now = [each for each in flavors if (each.nodes & free).any() or entry.node]
    costs = [each.cost for each in open_now or flavors]
    return next((cost for cost in costs if is_owed(state.quotas, app.lineage, cost)), costs[0])


def _sum_up(branch: _Branch, state: State, index: NodeIndex) -> None:
    first, queue = branch.children.first(), branch.queue
    if isinstance(first, QueuedGroup):
        rank = branch.children.keys[first]
        branch.promotion, branch.priority, branch.oldest = -rank[0], -rank[1], rank[2:]
        entry = state.pods.get(first.pods.first()) if first.pods else None  # it may be about to leave the order
        branch.offer = _offer(entry, state, index) if entry else ()
        if entry and first.key == entry.gang:
            branch.offer = tuple((resource, size * len(first.pods)) for resource, size in branch.offer)
        return
    own = entitlement(state.quotas, (queue,), first.offer) if queue.guaranteed and not branch.user else None
    branch.offer, branch.entitlement, highest = first.offer, first.entitlement if own is None else own, first.priority
    if not queue.sort_by_priority:
        highest = branch.by_priority.first().priority
    branch.oldest = first.oldest
    if branch.user:
        branch.promotion, branch.priority = first.promotion, highest
    else:
        branch.priority = queue.priority_offset + (0 if queue.priority_fence else highest)
