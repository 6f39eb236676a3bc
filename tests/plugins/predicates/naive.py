"""The rules the obvious way: loops over plain manifests, with no index, no memo and none of the scheduler's code.

It knows only what `test_incremental` draws: CPU in millicores, memory in bytes, `matchLabels`, one term a rule.
"""

from collections import Counter
from math import log
from typing import NamedTuple

from shim.sandbox.objects import HOST, ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def labels(manifest):
    return manifest["metadata"]["labels"]


def subset(wanted, present):
    return wanted.items() <= present.items()


def terms(pod, kind, strength):
    return pod["spec"].get("affinity", {}).get(kind, {}).get(strength, [])


def amount(quantities, resource):
    return int(quantities[resource].removesuffix("m"))


def request(pod, resource):
    return amount(pod["spec"]["containers"][0]["resources"]["requests"], resource)


def ports(pod):
    return {port["hostPort"] for port in pod["spec"]["containers"][0].get("ports", [])}


def taints(node, pod, effect):
    tolerated = [toleration["key"] for toleration in pod["spec"].get("tolerations", [])]
    return sum(taint["effect"] == effect and taint["key"] not in tolerated for taint in node["spec"]["taints"])


class World(NamedTuple):
    nodes: dict
    namespaces: dict
    services: list
    placed: list
    """Pairs of a pod and a node that exists."""

    def fits(self, pod):
        rules = (self._suits, self._has_room, self._is_even, self._is_together, self._is_apart)
        return {name for name, node in self.nodes.items() if all(rule(pod, node) for rule in rules)}

    def scores(self, pod, fits):
        """By node, up to a constant."""
        nodes = {name: self.nodes[name] for name in fits}
        total = Counter({name: self._allocation(pod, node) for name, node in nodes.items()})
        avoided = {name: taints(node, pod, "PreferNoSchedule") for name, node in nodes.items()}
        pull = {name: self._pull(pod, node) for name, node in nodes.items()}
        least, most = min(pull.values()), max(pull.values())
        for name in nodes:
            total[name] -= 3 * (100 * avoided[name] // max(1, *avoided.values()))
            total[name] += 2 * int(100 * ((pull[name] - least) / (most - least or 1)))
        crowding = self._crowding(pod, nodes)
        for name, each in crowding.items():
            least, most = min(crowding.values()), max(crowding.values())
            total[name] += 2 * (100 * (most + least - each) // most if most else 100)
        return total

    def _suits(self, pod, node):
        return self._selects(pod, node) and not node["spec"]["unschedulable"] and not taints(node, pod, "NoSchedule")

    def _selects(self, pod, node):
        return subset(pod["spec"].get("nodeSelector", {}), labels(node))

    def _on(self, node):
        return [other for other, home in self.placed if home is node]

    def _load(self, pod, node, resource):
        requested = sum(request(each, resource) for each in (pod, *self._on(node)))
        return requested, amount(node["status"]["allocatable"], resource)

    def _has_room(self, pod, node):
        loads = [self._load(pod, node, resource) for resource in ("cpu", "memory")]
        return all(used <= size for used, size in loads) and not any(ports(pod) & ports(p) for p in self._on(node))

    def _allocation(self, pod, node):
        (cpu, cpus), (memory, size) = (self._load(pod, node, resource) for resource in ("cpu", "memory"))
        left = (100 * (cpus - cpu) // cpus + 100 * (size - memory) // size) // 2
        return left + int(100 * (1 - abs(cpu / cpus - memory / size) / 2))

    def _matches(self, term, owner, other):
        home = other["metadata"]["namespace"]
        if "namespaceSelector" in term:
            in_scope = subset(term["namespaceSelector"]["matchLabels"], self.namespaces.get(home, {}))
        else:
            in_scope = home == owner["metadata"]["namespace"]
        return in_scope and subset(term["labelSelector"]["matchLabels"], labels(other))

    def _near(self, term, node):
        key = term["topologyKey"]
        return [
            (p, home) for p, home in self.placed if key in labels(node) and labels(home).get(key) == labels(node)[key]
        ]

    def _peers(self, term, pod, node):
        return sum(self._matches(term, pod, other) for other, _ in self._near(term, node))

    def _claims_on(self, pod, node, other, term):
        """Does a placed pod's term reach this pod on this node?"""
        return self._matches(term, other, pod) and any(near is other for near, _ in self._near(term, node))

    def _is_together(self, pod, node):
        for term in terms(pod, "podAffinity", REQUIRED):
            is_first = self._matches(term, pod, pod) and not any(self._peers(term, pod, n) for n in self.nodes.values())
            if not (term["topologyKey"] in labels(node) if is_first else self._peers(term, pod, node)):
                return False
        return True

    def _is_apart(self, pod, node):
        theirs = [(other, term) for other, _ in self.placed for term in terms(other, "podAntiAffinity", REQUIRED)]
        unwelcome = any(self._claims_on(pod, node, other, term) for other, term in theirs)
        return not unwelcome and not any(self._peers(t, pod, node) for t in terms(pod, "podAntiAffinity", REQUIRED))

    def _wishes(self, pod):
        signs = {"podAffinity": 1, "podAntiAffinity": -1}
        return [
            (signs[kind] * w["weight"], w["podAffinityTerm"]) for kind in signs for w in terms(pod, kind, PREFERRED)
        ]

    def _pull(self, pod, node):
        total = sum(weight * self._peers(term, pod, node) for weight, term in self._wishes(pod))
        for other, _ in self.placed:
            theirs = [*self._wishes(other), *((1, term) for term in terms(other, "podAffinity", REQUIRED))]
            total += sum(weight for weight, term in theirs if self._claims_on(pod, node, other, term))
        return total

    def _spread(self, rule, pod):
        """By domain."""
        key, counts = rule["topologyKey"], Counter()
        for node in self.nodes.values():
            if key in labels(node) and self._selects(pod, node):
                live = [other for other in self._on(node) if "deletionTimestamp" not in other["metadata"]]
                counts[labels(node)[key]] += sum(self._matches(rule, pod, other) for other in live)
        return counts

    def _is_even(self, pod, node):
        for rule in pod["spec"].get("topologySpreadConstraints", []):
            if rule["whenUnsatisfiable"] == "DoNotSchedule":
                counts, domain = self._spread(rule, pod), labels(node).get(rule["topologyKey"])
                after = counts[domain] + self._matches(rule, pod, pod)
                if domain is None or after - min(counts.values(), default=0) > rule["maxSkew"]:
                    return False
        return True

    def _crowding(self, pod, nodes):
        given = pod["spec"].get("topologySpreadConstraints", [])
        rules = [rule for rule in given if rule["whenUnsatisfiable"] == "ScheduleAnyway"]
        nodes = {name: n for name, n in nodes.items() if all(rule["topologyKey"] in labels(n) for rule in rules)}
        for service in [] if given else self.services:
            selector = service["spec"]["selector"]
            if service["metadata"]["namespace"] == pod["metadata"]["namespace"] and subset(selector, labels(pod)):
                defaults, common = ((HOST, 3), (ZONE, 5)), {"labelSelector": {"matchLabels": selector}}
                rules = [{"topologyKey": key, "maxSkew": skew, **common} for key, skew in defaults]
        crowding = Counter()
        for rule in rules:
            domains = {name: labels(node).get(rule["topologyKey"]) for name, node in nodes.items()}
            counts, weight = self._spread(rule, pod), log(len(set(domains.values())) + 2)
            for name, domain in domains.items():
                crowding[name] += counts[domain] * weight + rule["maxSkew"] - 1 if domain else 0
        return {name: round(each) for name, each in crowding.items()}
