"""Whether a gang fits, by trying every choice of members in every order on every node. It imports nothing from shim."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache


@dataclass(eq=False)
class Node:
    name: str
    room: dict
    labels: dict
    tainted: bool = False


@dataclass(eq=False)
class Pod:
    name: str
    app: str
    requests: dict
    role: str = ""
    selector: dict = field(default_factory=dict)
    tolerates: bool = False
    port: int = 0
    near: tuple = ()
    apart: tuple = ()
    """Each is an app and a node label, or empty."""
    spread: tuple = ()
    """An app, a node label and a skew."""


@dataclass
class Case:
    nodes: list
    running: list
    """Pairs of a pod and its node. They are in another queue."""
    members: list
    needs: dict
    """By role."""
    limits: dict
    """By resource and model. The empty model stands for all nodes."""


def fits(case):
    @cache
    def completes(placed):
        missing = Counter(case.needs) - Counter(pod.role for pod, _ in placed)
        waiting = [pod for pod in case.members if missing[pod.role] and all(pod is not other for other, _ in placed)]
        moves = ((pod, node) for pod in waiting for node in case.nodes)
        return not missing or any(may_go(case, placed, *move) and completes(placed | {move}) for move in moves)

    return completes(frozenset())


def is_valid(case, placed):
    """For pairs of a member and its node, in the order of their binds."""
    enough = not Counter(case.needs) - Counter(pod.role for pod, _ in placed)
    return enough and all(may_go(case, placed[:number], *move) for number, move in enumerate(placed))


def may_go(case, placed, pod, node):
    everyone = [*case.running, *placed]
    here = [other for other, where in everyone if where is node]
    return (
        selects(pod, node)
        and (pod.tolerates or not node.tainted)
        and all(
            size + sum(each.requests.get(r, 0) for each in here) <= node.room[r] for r, size in pod.requests.items()
        )
        and not (pod.port and any(other.port == pod.port for other in here))
        and within_limits(case, [*placed, (pod, node)])
        and is_near(everyone, pod, node)
        and not any(repels(pod, node, *other) or repels(*other, pod, node) for other in everyone)
        and is_spread(case, everyone, pod, node)
    )


def selects(pod, node):
    return pod.selector.items() <= node.labels.items()


def within_limits(case, placed):
    return all(
        sum(pod.requests.get(resource, 0) for pod, node in placed if model in ("", node.labels.get("model"))) <= most
        for (resource, model), most in case.limits.items()
    )


def same_domain(key, node, other):
    return key in node.labels and node.labels[key] == other.labels.get(key)


def repels(pod, node, other, where):
    return bool(pod.apart) and other.app == pod.apart[0] and same_domain(pod.apart[1], node, where)


def is_near(everyone, pod, node):
    if not pod.near:
        return True
    app, key = pod.near
    peers = [where for other, where in everyone if other.app == app and key in where.labels]
    is_first = not peers and pod.app == app and key in node.labels
    return is_first or any(same_domain(key, node, where) for where in peers)


def is_spread(case, everyone, pod, node):
    if not pod.spread:
        return True
    app, key, skew = pod.spread
    counted = [each for each in case.nodes if key in each.labels and selects(pod, each)]
    peers = Counter(where.labels[key] for other, where in everyone if other.app == app and where in counted)
    return node in counted and (
        peers[node.labels[key]] + (pod.app == app) - min(peers[each.labels[key]] for each in counted) <= skew
    )
