"""Clusters that test DRA. No selector may fail at run time: that is a scheduler error, not a verdict."""

from e2e.record.parity.draft import (
    ZONES,
    Draft,
    expression,
    neighbours,
    node_selector,
    set_owner,
    start_deleting,
    uid_of,
)
from shim.sandbox.objects import GPU, ZONE, Object

GATES = "--feature-gates=" + ",".join(
    f"DRA{name}=true"
    for name in (
        "PartitionableDevices",
        "ConsumableCapacity",
        "DeviceBindingConditions",
        "DeviceTaints",
        "ExtendedResource",
    )
)
"""Those that are off in Kubernetes 1.34, and on from 1.36."""
SERVER_FLAGS = GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"
"""With device taints, kube-scheduler 1.34 waits until it has listed DeviceTaintRules."""
GPUS, NICS, LINKS = "gpu.example.com", "nic.example.com", "link.example.com"
NUMA = "example.com/numa"
ATTRIBUTES, CAPACITY = f'device.attributes["{GPUS}"]', f'device.capacity["{GPUS}"]'
DEVICE_CLASSES = {
    "gpu": [f'device.driver == "{GPUS}"'],
    "large-gpu": [f'device.driver == "{GPUS}"', f'{CAPACITY}.memory.compareTo(quantity("40Gi")) >= 0'],
    "nic": [f'device.driver == "{NICS}"'],
    "link": [f'device.driver == "{LINKS}"'],
    "anything": [],
}
GPU_SELECTORS = (
    f'{ATTRIBUTES}.model == "a100"',
    f'{ATTRIBUTES}.model != "t4"',
    f'{ATTRIBUTES}.model in ["t4", "h100"]',
    f'{ATTRIBUTES}.model.startsWith("h") || {ATTRIBUTES}.index < 2',
    f'{ATTRIBUTES}.index >= 1 && !({ATTRIBUTES}.model == "h100")',
    f"has({ATTRIBUTES}.ecc) && {ATTRIBUTES}.ecc",
    f'!("ecc" in {ATTRIBUTES})',
    f'{ATTRIBUTES}.driverVersion.isGreaterThan(semver("1.9.0"))',
    f'{CAPACITY}.memory.isLessThan(quantity("80Gi"))',
    f'{CAPACITY}.memory.compareTo(quantity("42G")) > 0',
)


def selectors(expressions: list[str]) -> list[Object]:
    return [{"cel": {"expression": text}} for text in expressions]


def device(d: Draft, driver: str, index: int, model: str = "") -> Object:
    attributes: Object = {"index": {"int": index}}
    if d.chance(0.9):
        attributes[NUMA] = {"int": d.randint(0, 1)} if d.chance(0.93) else {"string": "0"}
    drawn = {"name": f"{driver.partition('.')[0]}-{index}", "attributes": attributes}
    if driver == GPUS:
        attributes[d.choice(["model", "model", f"{GPUS}/model"])] = {"string": model}
        attributes["driverVersion"] = {"version": d.choice(["1.2.3", "1.9.0", "1.10.0", "2.0.0"])}
        attributes |= {"ecc": {"bool": d.chance(0.7)}} if d.chance(0.6) else {}
        drawn["capacity"] = {"memory": {"value": {"t4": "16Gi", "a100": "40Gi", "h100": "80Gi"}[model]}}
    return drawn


def add_pool(d: Draft, driver: str, name: str, devices: list[Object], reach: Object) -> list[Object]:
    """Publish the devices in one slice or two, at times beside an outdated one; returns them as allocation results."""
    parts = [devices[:1], devices[1:]] if len(devices) > 1 and d.chance(0.3) else [devices]
    slices = [(2, len(parts), part) for part in parts]
    if d.chance(0.15):
        slices.append((1, 1, [device(d, driver, index, "h100") for index in range(10, 14)]))
    for i, (generation, count, part) in enumerate(slices):
        pool = {"name": name, "generation": generation, "resourceSliceCount": count}
        d.add("ResourceSlice", f"{name}-{driver}-{i}", spec={"driver": driver, "pool": pool, "devices": part, **reach})
    return [{"driver": driver, "pool": name, "device": each["name"]} for each in devices]


def device_request(d: Draft, may_take_all: bool) -> Object:
    name = d.weighted({"gpu": 48, "large-gpu": 16, "nic": 16, "link": 10, "anything": 6, "absent": 1})
    request: Object = {"deviceClassName": name, "count": d.weighted({1: 8, 2: 4, 3: 1}) if name != "link" else 1}
    if name.endswith("gpu") and d.chance(0.5):
        request["selectors"] = selectors(d.sample(GPU_SELECTORS, d.choice([1, 1, 1, 2])))
    if may_take_all and d.chance(0.15):
        request |= {"allocationMode": "All", "count": 0}
    return request


def wanted_devices(d: Draft) -> Object:
    constrained = d.chance(0.35)
    requests: list[Object] = []
    for name in "ab"[: d.choice([1, 2] if constrained else [1, 1, 1, 2])]:
        if d.chance(0.12):
            options = [{"name": option, **device_request(d, False)} for option in ("best", "fallback")]
            requests.append({"name": name, "firstAvailable": options})
        else:
            requests.append({"name": name, "exactly": device_request(d, not constrained)})
    scope = ["a"] if d.chance(0.25) else []
    constraint = {"matchAttribute": d.weighted({NUMA: 4, f"{GPUS}/model": 1}), "requests": scope}
    return {"requests": requests, "constraints": [constraint] * constrained}


def use_claim(d: Draft, obj: Object, devices: Object) -> Object:
    """Add a claim that the pod names directly, or that it owns as if made from a template."""
    entries = obj["spec"].setdefault("resourceClaims", [])
    entry = f"c{len(entries)}"
    name = f"{obj['metadata']['name']}-{entry}"
    claim = d.add("ResourceClaim", name, obj["metadata"]["namespace"], spec={"devices": devices})
    if d.chance(0.25):
        entries.append({"name": entry, "resourceClaimTemplateName": "template"})
        statuses = obj.setdefault("status", {}).setdefault("resourceClaimStatuses", [])
        statuses += [{"name": entry, "resourceClaimName": name}] * d.chance(0.97)
        if d.chance(0.95):
            set_owner(claim, obj)
    else:
        entries.append({"name": entry, "resourceClaimName": name})
    return claim


def allocate(d: Draft, obj: Object, taken: list[Object], reach: Object | None) -> None:
    request = {"deviceClassName": taken[0]["driver"].partition(".")[0], "count": len(taken)}
    claim = use_claim(d, obj, {"requests": [{"name": "a", "exactly": request}]})
    claim["metadata"]["finalizers"] = ["resource.kubernetes.io/delete-protection"]
    results = [{"request": "a", **each} for each in taken]
    claim["status"] = {"allocation": {"devices": {"results": results}, "nodeSelector": reach}}
    if d.chance(0.85):
        claim["status"]["reservedFor"] = [{"resource": "pods", "name": obj["metadata"]["name"], "uid": uid_of(obj)}]
    if d.chance(0.08):
        start_deleting(claim)


def dra_family(d: Draft) -> None:
    d.add_nodes({ZONE: (0.9, ZONES)})
    for name, expressions in DEVICE_CLASSES.items():
        d.add("DeviceClass", name, spec={"selectors": selectors(expressions)})
    free: dict[tuple[str, str], list[Object]] = {}
    for name in d.nodes:
        models = d.some(["t4", "a100", "h100"], 1, 2)
        for driver, count in ((GPUS, d.choice([0, 2, 4, 4, 6, 8])), (NICS, d.choice([0, 1, 2, 4]))):
            devices = [device(d, driver, index, d.choice(models)) for index in range(count)]
            free[name, driver] = add_pool(d, driver, name, devices, {"nodeName": name}) if devices else []
    in_zone = node_selector(expression(ZONE, "In", *d.some(ZONES, 1, 2)))
    links = [device(d, LINKS, index) for index in range(d.randint(2, 3))]
    zonal = add_pool(d, LINKS, "zonal", links, {"nodeSelector": in_zone})
    everywhere = add_pool(d, LINKS, "global", [device(d, LINKS, 0)], {"allNodes": True})
    *residents, unplaced = d.add_residents()
    allocate(d, unplaced, zonal[:1], in_zone)
    if d.chance(0.7):
        allocate(d, residents[0], everywhere, None)
    for resident in residents:
        home = resident["spec"]["nodeName"]
        pool = free.get((home, d.choice([GPUS, GPUS, NICS])))
        if pool and d.chance(0.4):
            taken = [pool.pop(d.randrange(len(pool))) for _ in range(min(len(pool), d.choice([1, 1, 2])))]
            allocate(d, resident, taken, node_selector(expression("metadata.name", "In", home), field="matchFields"))
    for probe in d.add_probes():
        allocated = [claim for claim in neighbours(d, "ResourceClaim", probe) if "status" in claim]
        if allocated and d.chance(0.15):
            shared = d.choice(allocated)["metadata"]["name"]
            probe["spec"]["resourceClaims"] = [{"name": "c0", "resourceClaimName": shared}]
            if d.chance(0.6):
                continue
        for _ in range(d.choice([1, 1, 1, 1, 2])):
            claim = use_claim(d, probe, wanted_devices(d))
            if d.chance(0.015):
                d.objects.remove(claim)
        if d.chance(0.08):
            probe["spec"]["nodeSelector"] = {ZONE: d.choice(ZONES)}


def counters(**sizes: int) -> Object:
    return {name: {"value": str(size)} for name, size in sizes.items()}


def gated_devices(d: Draft, style: str) -> Object:
    """A node's GPUs, as a slice's fields: whole, partitionable or shared."""
    sharing, sets = style == "shared", list[Object]()
    model = d.choice(["t4", "a100"])
    devices = [device(d, GPUS, index, model) for index in range(d.choice([1, 1, 2] if sharing else [3, 4, 5]))]
    for each in devices:
        if d.chance(0.2) and style != "partitioned":
            each["taints"] = [{"key": d.choice(["hot", "old"]), "value": "yes", "effect": "NoSchedule"}]
        if d.chance(0.1):
            each |= {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
        if style == "partitioned":
            sets = sets or [{"name": name, "counters": counters(cores=d.randint(3, 6), memory=4)} for name in "ab"]
            drawn = counters(cores=d.randint(1, 3), memory=d.randint(1, 2))
            each["consumesCounters"] = [{"counterSet": d.choice("ab"), "counters": drawn}]
        elif style == "shared" and d.chance(0.8):
            steps = {"default": "4Gi", "validRange": {"min": "4Gi", "max": "12Gi", "step": "4Gi"}}
            policy = d.choice([None, steps, {"default": "2Gi", "validValues": ["2Gi", "10Gi"]}])
            each["allowMultipleAllocations"], each["capacity"]["memory"]["requestPolicy"] = True, policy
    return {"devices": devices, "sharedCounters": sets}


def gated_request(d: Draft, name: str, sharing: bool) -> Object:
    request: Object = {"deviceClassName": "gpu", "count": 1 if sharing else d.weighted({1: 6, 2: 4, 3: 1})}
    if d.chance(0.2):
        request["selectors"] = selectors([d.choice([*GPU_SELECTORS, "device.allowMultipleAllocations"])])
    if d.chance(0.45):
        request["capacity"] = {"requests": {"memory": f"{d.choice([1, 5, 9, 11, 13, 20])}Gi"}}
    if d.chance(0.35):
        ways = [{"operator": "Exists"}, {"key": "hot", "value": "yes"}, {"key": "old", "operator": "Exists"}]
        request["tolerations"] = [d.choice(ways) | d.choice([{}, {}, {"effect": "NoExecute"}])]
    return {"name": name, "exactly": request}


def gated_family(d: Draft) -> None:
    """What needs GATES. Some nodes have a device plugin, and on the others a class serves its resource.

    It avoids three faults of kube-scheduler 1.34.3, and leaves those rules to the reference in tests/:

    - It checks the capacity of the wrong device of a slice, and may crash on that. So a slice's devices are of one
      size, and where devices are shared, each has a slice of its own and each request is for one.
    - It keeps the counters of a partition that a taint or a constraint then refuses. So partitions meet neither.
    - It lets equal values pass a `distinctAttribute`.
    """
    style = d.choice(["whole", "partitioned", "shared"])
    sharing = style == "shared"
    d.add_nodes({ZONE: (0.9, ZONES)})
    d.add("DeviceClass", "gpu", spec={"selectors": selectors(DEVICE_CLASSES["gpu"]), "extendedResourceName": GPU})
    free: dict[str, list[Object]] = {}
    for host in [each for each in d.objects if each["kind"] == "Node"]:
        name = host["metadata"]["name"]
        if d.chance(0.25):
            for room in ("capacity", "allocatable"):
                host["status"][room][GPU] = "2"
        else:
            drawn = gated_devices(d, style)
            free[name], parts = drawn["devices"], [{"devices": [it]} for it in drawn["devices"]] if sharing else [drawn]
            spec = {"driver": GPUS, "nodeName": name, "pool": {"name": name, "resourceSliceCount": len(parts)}}
            for number, part in enumerate(parts):
                d.add("ResourceSlice", f"{name}-{number}", spec=spec | part)
    for resident in d.add_residents()[:-1]:
        home = resident["spec"]["nodeName"]
        if free.get(home) and d.chance(0.3):
            taken = free.pop(home)[0]
            share = {"shareID": "00000000-0000-4000-8000-000000000000", "consumedCapacity": {"memory": "8Gi"}}
            result = {"driver": GPUS, "pool": home, "device": taken["name"]}
            here = node_selector(expression("metadata.name", "In", home), field="matchFields")
            allocate(d, resident, [result | (share if taken.get("allowMultipleAllocations") else {})], here)
    for probe in d.add_probes():
        if extended := d.chance(0.3):
            wanted = {GPU: str(1 if sharing else d.choice([1, 2, 3]))}
            probe["spec"]["containers"][0]["resources"] = {"requests": wanted, "limits": wanted}
        if not extended or d.chance(0.3):
            requests = [gated_request(d, name, sharing) for name in "ab"[: d.choice([1, 1, 2])]]
            constrained = d.chance(0.25) and style != "partitioned"
            use_claim(d, probe, {"requests": requests, "constraints": [{"matchAttribute": NUMA}] * constrained})
