"""Clusters that test resources, host ports, taints and node affinity.

Amounts are integers in thousandths of a unit until `spell_all` writes them out.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from e2e.record.parity.draft import (
    EFFECTS,
    PREFERRED,
    ZONES,
    Draft,
    expression,
    required_node_affinity,
)
from shim.sandbox.objects import GPU, HOST, ZONE, Object

BYTE, MIB = 1000, 2**20 * 1000
HUGE, DONGLE, DISK = "hugepages-2Mi", "example.com/dongle", "ephemeral-storage"
STEP = {"cpu": 1, "memory": BYTE, DISK: BYTE, GPU: 1000, DONGLE: 1000, HUGE: 2 * MIB}  # what the scheduler can tell
USUAL = {"cpu": 50, "memory": 64 * MIB, DISK: 10**8 * BYTE, GPU: 1000, DONGLE: 1000, HUGE: 8 * MIB}
WHOLE = (GPU, DONGLE, HUGE)  # no fractions, and the limit must equal the request
OVERHEAD = {"cpu": 120, "memory": 48 * MIB}
SUFFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "e3": 10**3, "E6": 10**6}
NODE_LABELS: dict[str, tuple[float, Sequence[str]]] = {
    ZONE: (0.9, ZONES),
    "disk": (0.7, ("ssd", "ssd", "hdd", "")),
    "generation": (0.85, ("2", "3", "03", "5", "10", "3.5", "new")),
    "spot": (0.4, ("true", "")),
}
CORDON = "node.kubernetes.io/unschedulable"
TAINTS = (("team", "ml"), ("team", "web"), ("draining", ""), ("node.kubernetes.io/not-ready", ""))


def spell(d: Draft, amount: int) -> str:
    exact = {suffix: Decimal(amount) / 1000 / size for suffix, size in SUFFIXES.items()}
    forms = [f"{value:f}{suffix}" for suffix, value in exact.items() if value == round(value, 3)]
    odd = [f"{amount}m", f"{amount}e-3", f"+{forms[0]}", f"{max(amount * 1000 - 400, 0)}u"]
    return d.choice(odd if d.chance(0.2) else forms)


def spell_all(d: Draft, value: Any) -> None:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, (dict, list)):
            spell_all(d, item)
        elif key in STEP and isinstance(item, int):
            value[key] = spell(d, item)


def containers(obj: Object) -> list[Object]:
    return [*obj["spec"].get("initContainers", []), *obj["spec"]["containers"]]


def demand(obj: Object, resource: str) -> int:
    """What a pod is expected to need. Only used to aim probes at boundaries, never to judge them."""
    spec, status = obj["spec"], obj.get("status", {})
    live = {s["name"]: s for s in status.get("containerStatuses", []) + status.get("initContainerStatuses", [])}
    infeasible = any(condition["reason"] == "Infeasible" for condition in status.get("conditions", []))
    running = peak = 0
    for each in containers(obj):
        amount, now = each["resources"]["requests"].get(resource, 0), live.get(each["name"], {})
        if each["name"].startswith("init"):
            peak = max(peak, running + amount)
            continue
        if "resources" in now:
            held = (now["resources"]["requests"].get(resource, 0), now["allocatedResources"].get(resource, 0))
            amount = max(*held, 0 if infeasible else amount)
        running += amount
    total: int = spec.get("resources", {}).get("requests", {}).get(resource, max(running, peak))
    return total + (OVERHEAD.get(resource, 0) if "runtimeClassName" in spec else 0)


def draw_containers(d: Draft, obj: Object, extras: float) -> None:
    def one(name: str, most: int) -> Object:
        requests = {r: USUAL[r] * d.randint(0, most) for r in ("cpu", "memory", DISK) if d.chance(0.7)}
        requests |= {r: USUAL[r] * d.randint(0, 2) for r in WHOLE if d.chance(extras)}
        if "memory" in requests and ragged:
            requests["memory"] += d.choice([200, 300, 500, 12345000])
        policy = {"restartPolicy": "Always"} if name.startswith("sidecar") else {}
        return {"name": name, "image": "pause", "resources": {"requests": requests}, **policy}

    ragged = d.chance(0.3)  # fractions of a byte
    obj["spec"]["containers"] = [one(f"main-{i}", 4) for i in range(d.choice([1, 1, 2, 3]))]
    early = [d.choice(["init", "sidecar"]) for _ in range(d.choice([0, 0, 1, 2, 3, 4]))]
    obj["spec"]["initContainers"] = [one(f"{kind}-{i}", 10 if kind == "init" else 3) for i, kind in enumerate(early)]
    if d.chance(0.2):
        obj["spec"]["runtimeClassName"] = "sandboxed"


def aim(d: Draft, probe: Object, resource: str, target: int) -> None:
    """Turn one container's request until the pod as a whole needs `target`, if that can be done."""
    requests = d.choice(containers(probe))["resources"]["requests"]
    requests[resource] = target
    requests[resource] = max(0, 2 * target - demand(probe, resource))
    if resource == "memory" and requests[resource] >= BYTE and d.chance(0.3):
        requests[resource] -= 700  # rounds up to the same byte


def lift_to_pod_level(d: Draft, obj: Object) -> None:
    """Move requests from the containers to the pod; the total stays."""
    lifted = {}
    for resource in d.some(["cpu", "memory"], 1, 2) + [HUGE] * (demand(obj, HUGE) > 0):
        lifted[resource] = demand(obj, resource) - OVERHEAD.get(resource, 0) * ("runtimeClassName" in obj["spec"])
        for requests in (each["resources"]["requests"] for each in containers(obj)):
            half = requests.pop(resource, 0) // 2
            if resource != HUGE and d.chance(0.5):
                requests[resource] = half
    obj["spec"]["resources"] = {"requests": lifted, "limits": {r: n for r, n in lifted.items() if r == HUGE}}


def draw_resize(d: Draft, resident: Object) -> None:
    def drifted(each: Object) -> dict[str, int]:
        changes = {r: USUAL[r] * d.randint(1, 7) for r in d.some(["cpu", "memory"], 0, 2)}
        return {**each["resources"]["requests"], **changes}

    def status(each: Object) -> Object:
        actual = {"resources": {"requests": drifted(each)}} if d.chance(0.85) else {}
        return {"name": each["name"], "image": "pause", "allocatedResources": drifted(each), **actual}

    resident["status"]["containerStatuses"] = [status(each) for each in resident["spec"]["containers"]]
    resident["status"]["initContainerStatuses"] = [status(each) for each in resident["spec"]["initContainers"]]
    if d.chance(0.7):
        reason = d.choice(["Infeasible", "Infeasible", "Deferred"])
        resident["status"]["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
        resident["spec"]["containers"][0]["resources"]["requests"] |= {r: 12 * USUAL[r] for r in ("cpu", "memory")}


def set_limits(d: Draft, obj: Object) -> None:
    for resources in (each["resources"] for each in containers(obj)):
        requests = resources["requests"]
        if HUGE in requests:
            requests.setdefault("cpu", 0)  # hugepages may not be asked for alone
        limited = [r for r in requests if r in WHOLE or d.chance(0.2)]
        resources["limits"] = {r: requests[r] * (1 if r in WHOLE else 3) for r in limited}


def draw_ports(d: Draft, obj: Object) -> None:
    obj["spec"]["hostNetwork"] = on_host = d.chance(0.1)  # the server then copies containerPort to hostPort
    for number in d.some([80, 443], 1, 2):
        port = {"containerPort": number, "protocol": d.weighted({"TCP": 6, "UDP": 2, "SCTP": 1})}
        if not on_host and d.chance(0.9):
            port |= {"containerPort": 8000 + number, "hostPort": number}
            port["hostIP"] = d.weighted({"": 4, "0.0.0.0": 1, "192.0.2.1": 3, "192.0.2.2": 2, "::": 1})
        d.choice(containers(obj)).setdefault("ports", []).append(port)


def node_term(d: Draft) -> Object:
    def on_label() -> Object:
        operator = d.weighted({"In": 3, "NotIn": 3, "Exists": 1, "DoesNotExist": 1, "Gt": 1, "Lt": 1})
        if operator in ("Gt", "Lt"):
            return expression("generation", operator, d.choice(["2", "3", "03", "5", "10", "many"]))
        key = d.choice(list(NODE_LABELS))
        return expression(key, operator, *(d.some(NODE_LABELS[key][1], 1, 2) if operator.endswith("In") else []))

    def on_name() -> Object:
        return expression("metadata.name", d.choice(["In", "In", "NotIn"]), d.choice([*d.nodes, "node-lost"]))

    labels, names = d.weighted({(1, 0): 10, (2, 0): 4, (0, 1): 3, (1, 1): 2, (0, 2): 2, (0, 0): 1})
    return {"matchExpressions": [on_label() for _ in range(labels)], "matchFields": [on_name() for _ in range(names)]}


def toleration(d: Draft) -> Object:
    key, value = d.choice([*TAINTS, (CORDON, ""), (CORDON, ""), ("", "")])
    effect = d.choice(["", "", *EFFECTS])
    if not key or d.chance(0.4):
        return {"key": key, "operator": "Exists", "effect": effect}
    seconds = {"tolerationSeconds": d.choice([0, 60])} if effect == "NoExecute" else {}
    value = value if d.chance(0.7) else ""
    return {"key": key, "operator": d.choice(["", "Equal"]), "value": value, "effect": effect, **seconds}


def draw_node_state(d: Draft, obj: Object) -> None:
    drawn = {(key, d.choice(EFFECTS)): value for key, value in d.some(TAINTS, 1, 2) if d.chance(0.3)}
    if d.chance(0.12):
        obj["spec"]["unschedulable"] = True
        drawn |= {(CORDON, "NoSchedule"): ""} if d.chance(0.5) else {}
    obj["spec"]["taints"] = [{"key": key, "value": value, "effect": effect} for (key, effect), value in drawn.items()]
    if d.chance(0.1):
        obj["status"]["conditions"] = [{"type": "Ready", "status": "False"}, {"type": "DiskPressure", "status": "True"}]


def draw_placement(d: Draft, spec: Object) -> None:
    spec["tolerations"] = [toleration(d) for _ in range(d.randint(0, 3))]
    if d.chance(0.25):
        labels = d.nodes[d.node_name()]["metadata"]["labels"]
        spec["nodeSelector"] = dict(d.some([item for item in labels.items() if item[0] != HOST], 1, 2))
    if d.chance(0.55):
        terms = d.choice([1, 1, 2, 3])
        spec["affinity"] = {"nodeAffinity": required_node_affinity(*(node_term(d) for _ in range(terms)))}
    elif d.chance(0.2):
        wish = {"weight": 100, "preference": {"matchExpressions": [expression("absent", "Exists")]}}
        spec["affinity"] = {"nodeAffinity": {PREFERRED: [wish]}}


def size_node(d: Draft, obj: Object, residents: list[Object]) -> dict[str, int]:
    """Make the node a little larger than its pods, or exactly full, or overcommitted; returns what is free."""
    here = [r for r in residents if r["spec"].get("nodeName") == obj["metadata"]["name"]]
    here = [r for r in here if r["status"]["phase"] not in ("Succeeded", "Failed")]
    allocatable: Object = {"pods": str(max(0, len(here) + d.weighted({100: 10, 1: 6, 0: 1, -1: 1})))}
    free = {}
    for resource, step in STEP.items():
        used = sum(-(-demand(resident, resource) // step) * step for resident in here)
        roomy = d.randint(1, 8) if resource in WHOLE else d.randint(15, 80)
        if resource in ("cpu", "memory") or d.chance(0.7 if resource in WHOLE else 0.95):
            allocatable[resource] = max(0, used + USUAL[resource] * d.weighted({roomy: 22, 0: 1, -1: 1}))
        free[resource] = allocatable.get(resource, 0) - used
    capacity = {r: n + 2 * USUAL[r] if r in USUAL else "250" for r, n in allocatable.items()}
    obj["status"] |= {"allocatable": allocatable, "capacity": capacity}
    return free


def node_family(d: Draft) -> None:
    d.add("RuntimeClass", "sandboxed", handler="sandboxed", overhead={"podFixed": dict(OVERHEAD)})
    nodes, residents = d.add_nodes(NODE_LABELS), d.add_residents()
    for resident in residents:
        draw_containers(d, resident, extras=0.12)
        if d.chance(0.15):
            lift_to_pod_level(d, resident)
        elif "status" in resident and d.chance(0.35):
            draw_resize(d, resident)
        if d.chance(0.5):
            draw_ports(d, resident)
    for each in nodes:
        draw_node_state(d, each)
    room = [size_node(d, each, residents) for each in nodes]
    probes = d.add_probes()
    for probe in probes:
        if d.chance(0.5):  # exactly what one node has left, or the least amount more
            draw_containers(d, probe, extras=0.02)
            free = d.choice(room)
            for resource in d.some(["cpu", "cpu", "memory", "memory", *STEP], 1, 2):
                aim(d, probe, resource, max(0, free[resource]) + STEP[resource] * d.chance(0.4))
            if d.chance(0.2):
                lift_to_pod_level(d, probe)
            probe["spec"]["tolerations"] = [{"operator": "Exists"}] * d.chance(0.85)
            continue
        if d.chance(0.4):
            draw_containers(d, probe, extras=0.03)
        if d.chance(0.4):
            draw_ports(d, probe)
        if d.chance(0.85):
            draw_placement(d, probe["spec"])
    for each in residents + probes:
        set_limits(d, each)
    spell_all(d, d.objects)
