"""Clusters that test pod affinity, anti-affinity and topology spread."""

from collections.abc import Sequence

from e2e.record.parity.draft import (
    EFFECTS,
    NAMESPACES,
    PREFERRED,
    RACK,
    REQUIRED,
    ZONES,
    Draft,
    expression,
    required_node_affinity,
)
from shim.sandbox.objects import HOST, ZONE, Object

APPS = ("web", "db", "cache", "batch")
POD_LABELS: dict[str, tuple[float, Sequence[str]]] = {
    "app": (0.92, ("web", *APPS)),
    "tier": (0.6, ("front", "back")),
    "revision": (0.75, ("1", "2")),  # kept out of selectors: matchLabelKeys may not repeat their keys
}


def pod_selector(d: Draft, app: str) -> Object | None:
    selectors: list[Object | None] = [
        {"matchLabels": {"app": app}},
        {"matchLabels": {"app": app}, "matchExpressions": [expression("tier", "NotIn", "front")]},
        {"matchLabels": {"tier": d.choice(["front", "back"])}},
        {"matchExpressions": [expression("app", "In", app, d.choice(APPS))]},
        {"matchExpressions": [expression("app", "NotIn", *d.some(APPS, 2, 3))]},
        {"matchExpressions": [expression("tier", d.choice(["Exists", "DoesNotExist"]))]},
        {},
        None,
    ]
    return d.choices(selectors, [12, 2, 2, 3, 2, 2, 1, 1])[0]


def peer_term(d: Draft, keys: dict[str, int], app: str = "") -> Object:
    term: Object = {"labelSelector": pod_selector(d, app or d.choice(APPS)), "topologyKey": d.weighted(keys)}
    if d.chance(0.25):
        term["namespaces"] = d.some([*NAMESPACES, "absent"], 1, 2)
    if d.chance(0.3):
        term["namespaceSelector"] = d.choice([
            {},
            {"matchLabels": {"env": d.choice(["prod", "dev", "absent"])}},
            {"matchLabels": {"kubernetes.io/metadata.name": d.choice(list(NAMESPACES))}},
            {"matchExpressions": [expression("team", d.choice(["Exists", "DoesNotExist"]))]},
            {"matchExpressions": [expression("env", "NotIn", "dev")]},
        ])  # fmt: skip
    if term["labelSelector"] is not None and d.chance(0.2):
        term[d.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["revision"]
    return term


def spread_constraint(d: Draft, key: str, app: str) -> Object:
    broad = {"matchExpressions": [expression("app", "Exists")]}  # leaves few domains empty, so the minimum matters
    selector = broad if d.chance(0.25) else pod_selector(d, app)
    rule: Object = {"topologyKey": key, "maxSkew": d.choice([1, 1, 1, 2, 2, 3, 4]), "labelSelector": selector}
    rule["whenUnsatisfiable"] = "ScheduleAnyway" if d.chance(0.1) else "DoNotSchedule"
    if rule["whenUnsatisfiable"] == "DoNotSchedule" and d.chance(0.35):
        rule["minDomains"] = d.randint(2, 5)
    if rule["labelSelector"] is not None and d.chance(0.25):
        rule["matchLabelKeys"] = d.some(["revision", "absent"], 1, 2)
    policies = ("Honor", "Ignore")
    return rule | d.labels({"nodeAffinityPolicy": (0.5, policies), "nodeTaintsPolicy": (0.6, policies)})


def draw_peer_rules(d: Draft, probe: Object) -> None:
    spec, labels, keys = probe["spec"], probe["metadata"]["labels"], {HOST: 8, ZONE: 6, RACK: 6, "absent": 1}
    affinity = spec["affinity"] = {}
    focus = d.weighted({"attract": 5, "first": 3, "repel": 5, "spread": 12, "nothing": 1})
    if focus == "first":  # attracted to a group that has no member yet, or few
        labels["app"] = d.choice(["pioneer", "rare", "rare"])
        keys[ZONE] = 20
    if focus in ("first", "spread") and d.chance(0.6):
        probe["metadata"]["namespace"] = "shop"  # where most pods are
    if focus in ("attract", "first") or d.chance(0.08):
        app = labels["app"] if focus == "first" else d.choice(APPS)
        affinity["podAffinity"] = {REQUIRED: [peer_term(d, keys, app) for _ in range(d.choice([1, 1, 2]))]}
    if focus == "repel" or d.chance(0.12):
        affinity["podAntiAffinity"] = {REQUIRED: [peer_term(d, keys | {ZONE: 3}) for _ in range(d.choice([1, 1, 2]))]}
    elif d.chance(0.1):
        affinity["podAntiAffinity"] = {PREFERRED: [{"weight": 100, "podAffinityTerm": peer_term(d, keys)}]}
    if focus == "spread" or d.chance(0.08):
        app = labels.get("app", "web") if d.chance(0.85) else d.choice(APPS)
        chosen = d.sample([ZONE, RACK, HOST], d.choice([1, 1, 2, 2, 3]))
        spec["topologySpreadConstraints"] = [spread_constraint(d, key, app) for key in chosen]
    if d.chance(0.45 if focus == "spread" else 0.1):
        if d.chance(0.5):
            spec["nodeSelector"] = {"pool": "general"}
        else:
            term = {"matchExpressions": [expression(ZONE, "NotIn", d.choice(ZONES))]}
            affinity["nodeAffinity"] = required_node_affinity(term)
    spec["tolerations"] = [{"key": "team", "operator": "Exists"}] * d.chance(0.5)


def peers_family(d: Draft) -> None:
    racks = ("r1", "r2", "r3", "")
    for each in d.add_nodes({ZONE: (0.88, ZONES), RACK: (0.8, racks), "pool": (0.7, ("general",))}):
        if d.chance(0.25):
            each["spec"]["taints"] = [{"key": "team", "value": "ml", "effect": d.choice(EFFECTS)}]
        each["spec"]["unschedulable"] = d.chance(0.05)
        if d.chance(0.05):
            del each["metadata"]["labels"][HOST]
        elif d.chance(0.08):
            each["metadata"]["labels"][HOST] = "node-1"  # the label need not be the name, nor unique
    residents = d.add_residents(least=22)
    for resident in residents:
        resident["metadata"]["labels"] = d.labels(POD_LABELS)
        term = peer_term(d, {HOST: 7, RACK: 2, ZONE: 1})
        if d.chance(0.16):
            resident["spec"]["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        elif d.chance(0.1):  # neither of these two restricts a newcomer
            wish = {"weight": 100, "podAffinityTerm": term}
            resident["spec"]["affinity"] = {"podAffinity": {REQUIRED: [term]}, "podAntiAffinity": {PREFERRED: [wish]}}
    unzoned = [name for name, each in d.nodes.items() if ZONE not in each["metadata"]["labels"]]
    residents[0]["metadata"] |= {"namespace": "shop", "labels": {"app": "rare"}}
    residents[0]["spec"]["nodeName"] = d.choice(unzoned or list(d.nodes))
    for probe in d.add_probes():
        probe["metadata"]["labels"] = d.labels(POD_LABELS)
        draw_peer_rules(d, probe)
