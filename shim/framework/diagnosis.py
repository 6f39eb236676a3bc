"""Why a pod fits nowhere, node by node and in the words of kube-scheduler."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from msgspec import Struct

from shim.cache.state import State
from shim.framework.cycle import CycleState, FilterResult, Rejected
from shim.framework.evaluator import NodeEvaluator, confined, confirm, pre_filter
from shim.framework.node_attributes import Mask
from shim.model.pod import Pod


class Diagnosis(Struct):
    total: int
    feasible: Mask
    resolvable: Mask
    """The nodes where evicting pods might let it in."""
    pre_filter: str = ""
    """Why no node can take the pod, whatever the node."""
    reasons: dict[str, Mask] = {}
    """Each node is under the reasons of the first filter that rejects it."""
    details: dict[int, str] = {}
    """By row, the numbers behind a rejection by `confirm`."""
    unseen: tuple[str, ...] = ()
    """What keeps the pod off the nodes that an autoscaler takes to fit it. It adds no node for such a pod."""
    blocked: Mask | None = None
    """Those of the resolvable nodes for which pods on other nodes would have to go."""

    @property
    def message(self) -> str:
        if not self.total:
            return "no nodes available to schedule pods"
        counted = sorted(f"{np.count_nonzero(nodes)} {reason}" for reason, nodes in self.reasons.items())
        message = f"0/{self.total} nodes are available: {self.pre_filter or ', '.join(counted)}."
        if self.unseen:
            message += f" No autoscaler will add a node for this pod: none sees {', or '.join(self.unseen)}."
        return message


def diagnose(evaluator: NodeEvaluator, state: State, pod: Pod, last: Iterable[FilterResult] = ()) -> Diagnosis:
    """`last` are further reasons, for the nodes that pass the plugins' filters."""
    cycle, profile, pod = evaluator.cycle(state), evaluator.profile, confined(state, pod)
    total, feasible = state.nodes.count, cycle.index.present.copy()
    if not total:
        return Diagnosis(total, feasible, feasible)
    if reason := pre_filter(cycle, pod, active := profile.active(cycle, pod)):
        nowhere = np.zeros_like(feasible)
        return Diagnosis(total, nowhere, nowhere, reason)
    resolvable, reached = feasible.copy(), feasible
    reasons: dict[str, Mask] = defaultdict(lambda: np.zeros_like(feasible))
    seems_to_fit, hidden = feasible.copy(), []
    blocked: Mask | None = None
    of_plugins = (
        result
        for plugin in profile.node_plugins  # inactive ones too: the one that names a lacking resource never is active
        for result in (*plugin.static_filter(cycle.index, pod.signature.placement), *plugin.filter(cycle, pod))
    )
    for result in chain(_outside_its_queues(cycle, pod), of_plugins, last):
        reached = reached if result.joins else feasible
        if (rejected := result.nodes & reached).any():
            reasons[result.reason] |= rejected
        feasible = feasible & ~result.nodes
        if result.blocked is None:
            resolvable &= ~result.nodes | result.resolvable
        else:
            resolvable &= ~result.nodes | result.resolvable | result.blocked
            blocked = result.blocked if blocked is None else blocked | result.blocked
        if result.unseen:
            hidden.append(result)
        else:
            seems_to_fit &= ~result.nodes
    unseen = {result.unseen for result in hidden if (result.nodes & seems_to_fit).any()}
    details, confirming = {}, [plugin for plugin in active if plugin in profile.confirming]
    for row in np.flatnonzero(feasible).tolist() if confirming else ():
        verdict = confirm(evaluator.cycle(state), pod, confirming, state.nodes.at(row))
        if isinstance(verdict, Rejected):
            reasons[verdict.reason][row], feasible[row], details[row] = True, False, verdict.detail
            resolvable[row] &= verdict.resolvable
            unseen.add(verdict.unseen)
    blocked = None if blocked is None else blocked & resolvable
    return Diagnosis(total, feasible, resolvable, "", dict(reasons), details, tuple(sorted(unseen - {""})), blocked)


def _outside_its_queues(cycle: CycleState, pod: Pod) -> Iterator[FilterResult]:
    """First, or the pod's own selector would get the blame."""
    entry = cycle.state.pods.get(pod.uid)
    for queue in cycle.state.quotas.apps[entry.app].lineage if entry and entry.app else ():
        if queue.nodes.requirements:
            reason = f"node(s) were outside the nodes.selector of queue {queue.path}"
            yield FilterResult(~cycle.index.selected(queue.nodes), reason)
