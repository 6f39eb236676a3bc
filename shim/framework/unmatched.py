"""What the queues name or promise and the nodes lack. It may be misspelt, or belong to a pool that is scaled down."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from itertools import chain, islice
from operator import and_

from shim.cache.state import State
from shim.framework.node_attributes import NodeIndex
from shim.model.flavor_keys import split_key
from shim.model.grouping import grouped
from shim.model.quantity import approximate
from shim.model.text import printable
from shim.queues.spelling import likely_meant

_MOST = 20


def unmatched(index: NodeIndex, state: State) -> list[str]:
    """The warnings. A cluster without nodes has none."""
    if not (state.nodes.count and state.quotas.config.custom):
        return []
    index.follow(state.nodes)
    warnings = chain(_keys(index, state), _selectors(index, state), _guarantees(index, state))
    return [printable(each) for each in islice(warnings, _MOST)]


def _keys(index: NodeIndex, state: State) -> Iterator[str]:
    allocatable, queues = state.nodes.allocatable, state.quotas.config.queues.values()
    for key, paths in grouped((key, queue.path) for queue in queues for each in queue.bounds for key in each).items():
        resource, label, value = split_key(key)
        has, meant = allocatable[resource] > 0, None
        if not has.any():
            lack, meant = resource, likely_meant(resource, (n for n in allocatable.names() if allocatable[n].any()))
        elif label and not index.labelled(label).any():
            lack, meant = f"the label {label}", likely_meant(label, index.label_keys)
        elif label and not (has & index.label(label).among((value,))).any():
            values = {index.label(label).values[code] or "" for code in set(index.label(label).codes[has].tolist())}
            lack = f"{resource} with that label"
            meant = likely_meant(value, values) or min((each for each in values if value in each), default=None)
        else:
            continue
        yield f"queue {paths[0]} names {key}, but no node has {lack}" + (f"; did you mean {meant}?" if meant else "")


def _selectors(index: NodeIndex, state: State) -> Iterator[str]:
    config = state.quotas.config
    for queue in (each for each in config.queues.values() if each.nodes.requirements):
        if not index.selected(reduce(and_, (each.nodes for each in config.configured_lineage(queue.path)))).any():
            yield f"no node is within the nodes.selector of queue {queue.path}, so its pods wait"


def _guarantees(index: NodeIndex, state: State) -> Iterator[str]:
    """Without the nodes' total, or each node that joins would make it a new warning."""
    config, promised = state.quotas.config, Counter[str]()
    for queue in config.queues.values():
        above = [config.queues[path].guaranteed for path in queue.lineage[1:]]
        promised.update({key: size for key, size in queue.guaranteed.items() if not any(key in each for each in above)})
    for key, size in promised.items():
        resource, label, value = split_key(key)
        nodes = index.label(label).among((value,)) if label else index.present
        if 0 < state.nodes.allocatable[resource][nodes].sum(dtype=float) < size:
            yield (
                f"the queues are guaranteed {approximate(key, size)} {key} in all, which is more than the nodes have,"
                " so a queue can wait within its guarantee"
            )
