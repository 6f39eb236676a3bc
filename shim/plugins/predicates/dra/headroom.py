"""How many devices a pod's limits leave for claims whose cost depends on the node: `All` and `firstAvailable`."""

from collections import Counter
from collections.abc import Iterator

from shim.framework.cycle import CycleState
from shim.framework.node_attributes import Mask
from shim.model.flavor_keys import flavor_of, resource_of
from shim.model.pod import Pod
from shim.model.sizing import Amounts
from shim.plugins.predicates.dra.charges import charged_as
from shim.plugins.predicates.dra.claims import MOST_RESULTS, Claim
from shim.plugins.predicates.dra.state import Devices


def headroom(cycle: CycleState, pod: Pod, pending: list[Claim]) -> Iterator[tuple[Amounts, Mask]]:
    """For the nodes of each flavor on which a limit is near. Departing pods are left aside, as by preemption."""
    state, entry = cycle.state, cycle.state.pods.get(pod.uid)
    if not (entry and entry.claims) or all(each.exact for each in state.priced(entry.unassigned()).claims):
        return
    quotas, app, classes = state.quotas, state.quotas.apps[entry.app], state.of(Devices).classes
    resources = {charged_as(classes, each.device_class) for claim in pending for each in claim.spec.alternatives()}
    own = dict(quotas.cost(entry)) if entry.node else {}
    left = [
        (key, most - quotas.lasting(limit.queue, key, limit.account) + own.get(key, 0))
        for limit in app.limits
        for key, most in limit.max.items()
        if resource_of(key) in resources
    ]
    if not left:
        return
    besides, keys = Counter[str](), {each.key for each in pending}
    if not any(each.extended for each in pending):
        besides.update(dict(pod.signature.requests))
    for each in quotas.payers.owed_by(entry):
        besides.update({} if each.key in keys else dict(each.amounts))
    column = cycle.index.coded(("flavor", app.flavor_keys), lambda node: flavor_of(app.flavor_keys, node.labels))
    for code, flavor in enumerate(column.values):
        room: dict[str, int] = {}
        for key, size in left if flavor is not None else ():
            resource = resource_of(key)
            if key in (resource, *(flavor or ())) and (size := size - besides[resource]) < MOST_RESULTS * len(pending):
                room[resource] = max(min(size, room.get(resource, size)), 0)
        if room:
            yield tuple(sorted(room.items())), column.codes == code
