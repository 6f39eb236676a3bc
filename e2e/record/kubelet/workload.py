"""A seeded generator of pods that only just fit, or only just do not."""

import random
import uuid

from e2e.record.kubelet.machines import parse

HUGE = "hugepages-1Gi"


def amount(text: str) -> float:
    """CPUs and devices as counts, memory in MiB."""
    for suffix, scale in (("Gi", 1024), ("Mi", 1), ("Ki", 1 / 1024), ("m", 1 / 1000)):
        if text.endswith(suffix):
            return float(text[: -len(suffix)]) * scale
    return float(text)


def demand(pod: dict, resource: str) -> float:
    """The pod's effective request, as a scheduler counts it."""
    spec, running, peak = pod["spec"], 0.0, 0.0
    if resource in spec.get("resources", {}).get("requests", {}):
        return amount(spec["resources"]["requests"][resource])
    for container in spec.get("initContainers", []) + spec["containers"]:
        size = amount(container["resources"].get("requests", {}).get(resource, "0"))
        if container["name"].startswith("init"):
            peak = max(peak, running + size)
        else:
            running += size
    return max(peak, running)


class Workload:
    """Yields steps; the caller appends each one's outcome to `steps` before it asks for the next."""

    def __init__(self, name: str, run: dict, node: dict, steps: list[dict]) -> None:
        self.rng, self.run, self.steps = random.Random(name), run, steps
        self.total = {resource: amount(size) for resource, size in node["allocatable"].items()}
        self.numa = node["topology"]["numa"]
        self.cpus: dict[int, set[int]] = {}
        for group in node["topology"]["cpus"]:
            self.cpus.setdefault(group["numa"], set()).update(
                parse(",".join(group["cores"])) - parse(run["reservedCpus"])
            )
        cores = [core for group in node["topology"]["cpus"] for core in group["cores"]]
        self.threads = max(len(parse(core)) for core in cores)

    def live(self) -> list[dict]:
        gone = {step.get("delete") for step in self.steps}
        return [step for step in self.steps if step.get("admitted") and step["add"]["metadata"]["name"] not in gone]

    def __iter__(self):
        rng, rejected = self.rng, 0
        share = 0.4 if self.run["topologyPolicy"] in ("restricted", "single-numa-node") else 0.2
        for index in range(self.run["adds"]):
            if index < len(self.run["first"]):
                size = {"cpu": str(self.run["first"][index]), "memory": "1Gi"}
                spec = {
                    "containers": [{"name": "main", "image": "app", "resources": {"requests": size, "limits": size}}]
                }
            else:
                while self.measure() and rng.random() < self.crowding():
                    yield from self.delete(rng.choice(self.live()))
                hard = rng.random() < (0.8 if rejected < share * index else 0.15)
                overflow = rng.random() < (0.05 if share > 0.3 else 0.35 * hard)
                for _ in range(25):  # most pods pass the node-wide sums that any scheduler checks
                    spec = self.spec(hard)
                    if overflow != all(demand({"spec": spec}, name) <= left for name, left in self.left.items()):
                        break
            uid = str(uuid.UUID(int=rng.getrandbits(128), version=4))
            metadata = {"name": f"p{index}", "namespace": "default", "uid": uid}
            yield {"add": {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}}
            rejected += not self.steps[-1]["admitted"]

    def delete(self, victim: dict):
        """Pods that were given the same CPU go together: deleting one frees the CPU under the other."""

        def cpus(step: dict) -> set[int]:
            return {cpu for entry in step["allocations"] for cpu in parse(entry.get("cpus", ""))}

        yield {"delete": victim["add"]["metadata"]["name"]}
        while other := next((step for step in self.live() if cpus(step) & cpus(victim)), None):
            yield from self.delete(other)

    def measure(self) -> bool:
        live = self.live()
        held = [entry for step in live for entry in step["allocations"]]
        taken = {cpu for entry in held for cpu in parse(entry.get("cpus", ""))}
        self.free = [len(cpus - taken) for cpus in self.cpus.values()]
        names = ["cpu", "memory", *self.run["devices"]] + [HUGE] * bool(self.total.get(HUGE))
        self.left = {name: self.total[name] - sum(demand(step["add"], name) for step in live) for name in names}
        return bool(live)

    def crowding(self) -> float:
        used = [1 - left / self.total[name] for name, left in self.left.items()]
        return 0.85 if used[0] > 0.85 else 0.4 if used[0] > 0.65 or max(used) > 0.85 else 0.1

    def cpu_count(self, hard: bool) -> int:
        rng, most, node = self.rng, max(self.free), max(map(len, self.cpus.values()))
        if hard:
            count = rng.choice([most + 1, most + 2, most, rng.choice(self.free) + 1, rng.randint(1, sum(self.free) + 1),
                                sum(sorted(self.free)[-2:]) + rng.randint(-1, 2)])  # fmt: skip
        elif rng.random() < (0.08 if self.run["topologyPolicy"] == "single-numa-node" else 0.25):
            count = rng.randint(node, node * min(3, len(self.free)))
        else:
            count = rng.choice([rng.randint(1, max(2, node // 3)), rng.randint(1, max(2, node * 2 // 3))])
        return max(1, count)

    def spec(self, hard: bool) -> dict:
        rng, run = self.rng, self.run
        names = rng.choices(
            ["main", "main worker", "main worker extra", "init main", "init0 init1 main", "init main worker",
             "sidecar main", "init sidecar main", "sidecar init main worker"],
            [44, 15, 4, 10, 3, 6, 8, 5, 5],
        )[0].split()  # fmt: skip
        kind = rng.choices(["guaranteed", "burstable", "besteffort"], [80, 17, 3] if run["devices"] else [92, 7, 1])[0]
        lasting = [name for name in names if not name.startswith("init")]
        total, weights = self.cpu_count(hard), {name: rng.random() + (name == "main") for name in lasting}
        static, spec = run["memoryPolicy"] == "Static", {}
        for name in names:
            if name in lasting:
                count = max(1, round(total * weights[name] / sum(weights.values())))
            else:
                count = rng.choice([total, rng.randint(1, total), self.cpu_count(hard)])
            if "full-pcpus-only" in run["cpuOptions"] and rng.random() < 0.93:
                count += -count % self.threads
            fraction = rng.random() < (0.08 if name == "main" else 0.2)
            cpu = (
                f"{rng.choice([250, 500, 1500, 2500])}m"
                if fraction
                else str(count if kind == "guaranteed" else rng.randint(1, 3))
            )
            node = int(max(amount(numa["memory"]["memory"]) for numa in self.numa)) // run["unitMib"]
            units = rng.choice(
                [rng.randint(1, max(1, node // 4))] * (2 if hard else 7) + [rng.randint(1, node * 3 // 2)]
            )
            mib = run["unitMib"] * (units if static else 1)
            requests = (
                {} if kind == "besteffort" else {"cpu": cpu, "memory": f"{mib}Mi" if mib % 1024 else f"{mib >> 10}Gi"}
            )
            limits = dict(requests) if kind == "guaranteed" else {}
            for resource in run["devices"]:
                if rng.random() < (0.3 if kind == "guaranteed" else 0.75) * (1 if name == "main" else 0.6):
                    sizes = [1, 2, 3, max(1, int(self.left[resource]))] if hard else [1, 1, 1, 2]
                    requests[resource] = limits[resource] = str(rng.choice(sizes))
            if HUGE in self.left and requests.get("cpu") and rng.random() < 0.35:
                requests[HUGE] = limits[HUGE] = f"{rng.randint(1, 9 if hard else 3)}Gi"
            resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
            container = {"name": name, "image": "app", "resources": resources}
            if name == "sidecar":
                container["restartPolicy"] = "Always"
            spec.setdefault("initContainers" if name[:4] in ("init", "side") else "containers", []).append(container)
        if run["podLevel"] and kind == "guaranteed" and rng.random() < 0.35:
            size = {"cpu": str(int(demand({"spec": spec}, "cpu") + 0.999)),
                    "memory": f"{int(demand({'spec': spec}, 'memory')) >> 10}Gi"}  # fmt: skip
            spec["resources"] = {"requests": size, "limits": size}
        return spec
