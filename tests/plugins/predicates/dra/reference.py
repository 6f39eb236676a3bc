"""Allocation by brute force, straight from the manifests: every way is listed, and the first valid one wins."""

from collections import Counter
from itertools import combinations, product


def first_allocation(pool, holders, claims):
    """For each claim, its (request, device) pairs. None if there is no way.

    `holders` are the results of other claims. A request's selector is one of `color == "..."`, or none.
    """
    requests = [(number, each) for number, claim in enumerate(claims) for each in claim["requests"]]
    for way in product(*(_ways(pool, holders, each) for _, each in requests)):
        picks = [(number, *pick) for (number, _), picked in zip(requests, way, strict=True) for pick in picked]
        if _has_room(pool, holders, picks) and all(_keeps(claim, number, picks) for number, claim in enumerate(claims)):
            return [[(name, it["name"]) for n, name, _, it in picks if n == number] for number in range(len(claims))]
    return None


def _ways(pool, holders, request):
    listed = [(f"{request['name']}/{each['name']}", each) for each in request.get("firstAvailable", ())]
    ways = []
    for name, wanted in listed or [(request["name"], request["exactly"])]:
        matching = [each for each in pool["devices"] if _matches(each, wanted, holders)]
        count = len(matching) if wanted.get("allocationMode") == "All" else wanted["count"]
        for chosen in combinations(matching, count) if count else ():
            if wanted.get("tolerations") or not any(each.get("taints") for each in chosen):
                ways.append([(name, wanted, each) for each in chosen])
    return ways


def _matches(device, wanted, holders):
    color = device["attributes"]["color"]["string"]
    if not all(f'"{color}"' in each["cel"]["expression"] for each in wanted["selectors"]):
        return False
    shares = [each for each in holders if each["device"] == device["name"] and "shareID" in each]
    held = 0 if wanted.get("adminAccess") else sum(each["consumedCapacity"]["memory"] for each in shares)
    return held + _memory(device, wanted) <= device["capacity"]["memory"]["value"]


def _memory(device, wanted):
    capacity, asked = device["capacity"]["memory"], wanted.get("capacity", {}).get("requests", {}).get("memory")
    policy = capacity.get("requestPolicy", {})
    if asked is None:
        return policy.get("default", capacity["value"])
    valid = policy.get("validValues", range(100))
    if limits := policy.get("validRange"):
        valid = range(limits["min"], limits["max"] + 1, limits["step"])
    return min((each for each in valid if each >= asked), default=1000)


def _has_room(pool, holders, picks):
    users, memory, counters = Counter(), Counter(), Counter()
    for each in holders:
        users[each["device"]] += 1
        memory[each["device"]] += each.get("consumedCapacity", {}).get("memory", 0)
    for _, _, wanted, device in picks:
        if not wanted.get("adminAccess"):
            users[device["name"]] += 1
            memory[device["name"]] += _memory(device, wanted)
    for device in pool["devices"]:
        for draw in device.get("consumesCounters", ()) if users[device["name"]] else ():
            counters[draw["counterSet"]] += draw["counters"]["slices"]["value"]
    limits = {each["name"]: each["counters"]["slices"]["value"] for each in pool["sharedCounters"]}
    for device in (device for _, _, wanted, device in picks if not wanted.get("adminAccess")):
        if users[device["name"]] > 1 and not device.get("allowMultipleAllocations"):
            return False
        if memory[device["name"]] > device["capacity"]["memory"]["value"]:
            return False
        drew = device.get("allowMultipleAllocations") and any(each["device"] == device["name"] for each in holders)
        sets = [] if drew else [each["counterSet"] for each in device.get("consumesCounters", ())]
        if any(counters[name] > limits[name] for name in sets):
            return False
    return True


def _keeps(claim, number, picks):
    own = [(name, device) for n, name, _, device in picks if n == number]
    unshared = [device["name"] for _, device in own if not device.get("allowMultipleAllocations")]
    if len(set(unshared)) < len(unshared):
        return False
    for constraint in claim["constraints"]:
        scope = constraint["requests"]
        devices = [device for name, device in own if not scope or name in scope or name.split("/")[0] in scope]
        attribute = (constraint.get("matchAttribute") or constraint["distinctAttribute"]).split("/")[1]
        if not all(attribute in each["attributes"] for each in devices):
            return False
        values = [_values(each["attributes"][attribute]) for each in devices]
        if "matchAttribute" in constraint and values and not set.intersection(*values):
            return False
        if "distinctAttribute" in constraint and any(a & b for a, b in combinations(values, 2)):
            return False
    return True


def _values(attribute):
    ((kind, value),) = attribute.items()
    return {(kind.removesuffix("s"), each) for each in (value if isinstance(value, list) else [value])}
