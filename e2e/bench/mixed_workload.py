"""A shared cluster that is 90% full, and the jobs that come to it. It is seeded, so every scheduler gets the same."""

import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count

from e2e.bench import workloads
from e2e.support.checks import REQUIRED_LEVEL, requests
from e2e.support.workloads import as_job, queues
from shim.model.durations import positive_duration
from shim.model.pod import ALLOCATION_ANNOTATION, RUN_TIME_ANNOTATION
from shim.plugins.predicates.dra.claims import FINALIZER
from shim.sandbox import devices
from shim.sandbox.objects import GPU, ZONE, namespace, node, pod
from tests.volumes import builders as volumes

FULL, TEAMS, FULL_TEAMS, USUAL_NODES = 0.9, 100, 10, 5000
BLOCK, RACK = "network.topology.nvidia.com/spine", "network.topology.nvidia.com/leaf"
NODES_A_RACK, RACKS_A_BLOCK = 32, 16
POOLS = {"training": 0.4, "general": 0.3, "aligned": 0.2, "claims": 0.1}
"""Each one's share of the nodes."""
CLASS = "gpu"

PLAIN, VOLUME, CLAIM, ALIGNED, LIMITED = "plain", "volume", "claim", "aligned", "queue at its limit"
IN_ONE_RACK, IN_FEW_RACKS = "gang in one rack", "gang in few racks"
KINDS = {
    # The pool; the sizes, in CPUs, devices or members; and how many jobs of each size a round has on 5,000 nodes.
    PLAIN: ("general", {2: 150, 4: 150, 8: 150, 16: 100}),
    VOLUME: ("general", {4: 100, 8: 100}),
    CLAIM: ("claims", {1: 50, 2: 50, 4: 50, 8: 50}),
    ALIGNED: ("aligned", {4: 50, 8: 100, 16: 100, 24: 100}),
    LIMITED: ("general", {4: 100, 8: 100}),
    IN_ONE_RACK: ("training", {8: 8, 16: 4, 32: 2}),
    IN_FEW_RACKS: ("training", {64: 1, 128: 1, 256: 1, 512: 1}),
}
MEMBERS_A_NODE, CPUS_A_NODE, DEVICES_A_NODE = 2, 32, 8
CORES = (range(1, 24), range(24, 48))
"""Those that pods may have, in each NUMA node of `workloads.numa_fleet`."""


@dataclass
class Job:
    name: str
    kind: str
    team: int
    size: int
    pods: list = field(default_factory=list)
    needs: list = field(default_factory=list)
    """The objects that are created before the pods."""
    finishing: list = field(default_factory=list)
    """The running jobs that finish when it comes, so that the cluster stays as full."""
    has_run_for: float = 0
    """Seconds, if it runs from the start and has a run time."""

    @property
    def pool(self):
        return KINDS[self.kind][0]

    @property
    def namespace(self):
        return f"team-{self.team}"


def job_of(pod):
    return pod["metadata"]["name"].rpartition("-")[0]


class Workload:
    """`rounds` are lists of jobs, each with every kind and size."""

    def __init__(self, nodes, rounds):
        self._chance, self._serial, self._scale = random.Random(1), count(), nodes / USUAL_NODES
        self._pools = {pool: _nodes(pool, round(share * nodes)) for pool, share in POOLS.items()}
        self.running = [job for pool in POOLS for job in self._fill(pool)]
        self._may_finish, ages = defaultdict(list), random.Random(2)
        for job in self.running:
            if run_time := job.pods[0]["metadata"].get("annotations", {}).get(RUN_TIME_ANNOTATION):
                job.has_run_for = ages.uniform(0.01, 0.75) * positive_duration(run_time)
            self._may_finish[job.pool].append(job)
        self._to_free = Counter()
        self.rounds = [self._round() for _ in range(rounds)]
        self.limits = self._limits()

    def surroundings(self):
        """Lists of objects, without the running jobs. Each must exist before the next is created."""
        teams = [f"team-{number}" for number in range(TEAMS)]
        names = {pool: [each["metadata"]["name"] for each in nodes] for pool, nodes in self._pools.items()}
        keys = {"cpu": "vcore", GPU: GPU, CLASS: f"deviceclass.resource.kubernetes.io/{CLASS}"}

        def queue(team):
            most = {keys[resource]: int(amount) for resource, amount in self.limits[f"root.{team}"].items()}
            return {"name": team, "resources": {"max": most, "guaranteed": {"vcore": most["vcore"] // 2}}}

        return [
            [*map(namespace, teams), queues(*map(queue, teams)), devices.device_class(), volumes.local_class()],
            [
                *(each for nodes in self._pools.values() for each in nodes),
                *(devices.device_slice(name, DEVICES_A_NODE) for name in names["claims"]),
                *(volumes.csi_node(name, 8) for name in names["general"]),
                *(
                    devices.claim_template(f"gpus-{size}", devices.request(count=size), namespace=team)
                    for team in teams
                    for size in KINDS[CLAIM][1]
                ),
            ],
        ]

    def _round(self):
        jobs = [
            self._job(kind, size, self._team(kind))
            for kind, (_, sizes) in KINDS.items()
            for size, usual in sizes.items()
            if self._is_in_scale(kind, size)
            for _ in range(max(round(usual * self._scale), 1))
        ]
        self._chance.shuffle(jobs)
        for job in jobs:
            job.finishing = list(self._free(job.pool, job.size)) if job.kind != LIMITED else []
            for each in job.pods:
                each["metadata"]["labels"]["new"] = "true"
        return jobs

    def _free(self, pool, size):
        self._to_free[pool] += size
        while self._to_free[pool] > 0 and self._may_finish[pool]:
            job = self._may_finish[pool].pop()
            self._to_free[pool] -= job.size
            yield job

    def _is_in_scale(self, kind, size):
        return kind != IN_FEW_RACKS or size <= 512 * self._scale

    def _team(self, kind):
        return self._chance.choice(range(FULL_TEAMS) if kind == LIMITED else range(FULL_TEAMS, TEAMS))

    def _limits(self):
        """A full team has what it runs at the start. Any other has just enough for all that it ever asks."""
        limits = {f"root.team-{team}": Counter({"cpu": 0, GPU: 0, CLASS: 0}) for team in range(TEAMS)}
        for job in (*self.running, *(each for jobs in self.rounds for each in jobs if each.kind != LIMITED)):
            limit, asked = limits[f"root.{job.namespace}"], requests(job.pods[0])
            limit.update({resource: asked[resource] * len(job.pods) for resource in ("cpu", GPU)})
            limit[CLASS] += job.size * (job.kind == CLAIM)
        return limits

    def _job(self, kind, size, team):
        job = Job(f"job-{next(self._serial)}", kind, team, size)
        fields = {"namespace": job.namespace, "labels": {"queue": f"root.{job.namespace}"}}
        # Without a grace period a victim goes at once, although no kubelet runs.
        fields |= {"nodeSelector": {"pool": job.pool}, "terminationGracePeriodSeconds": 0}
        name, timed = f"{job.name}-0", {RUN_TIME_ANNOTATION: f"{self._chance.choice((1, 4, 12, 48))}h"}
        if kind in (IN_ONE_RACK, IN_FEW_RACKS):
            fields |= {"annotations": timed | ({REQUIRED_LEVEL: RACK} if kind == IN_ONE_RACK else {})}
            fields |= {"requests": {GPU: DEVICES_A_NODE // MEMBERS_A_NODE}, "restartPolicy": "Never"}
            job.pods = as_job(job.name, [pod(f"{job.name}-{rank}", 8, "64Gi", **fields) for rank in range(size)])
            for rank, each in enumerate(job.pods):
                each["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] = str(rank)
        elif kind == CLAIM:
            claims = devices.claims(f"gpus-{size}", templates=True)
            job.pods = [pod(name, 2 * size, f"{8 * size}Gi", annotations=timed, resourceClaims=claims, **fields)]
        elif kind == ALIGNED:
            job.pods = [
                pod(name, size, "32Gi", requests={GPU: size // 12} if size >= 12 else None, guaranteed=True, **fields)
            ]
        elif kind == VOLUME:
            job.pods = [volumes.user(name, job.name, cpu=size, memory=f"{2 * size}Gi", **fields)]
            job.needs = [
                volumes.volume(job.name, f"zone-{self._chance.randrange(3)}", key=ZONE),
                volumes.claim(job.name),
            ]
        else:
            job.pods = [pod(name, size, f"{self._chance.randint(size, 3 * size)}Gi", **fields)]
        _move(job.needs, job.namespace)
        return job

    def _fill(self, pool):
        """Fills the pool to the brim, and then takes jobs away at random."""
        nodes, fill = self._pools[pool], getattr(self, f"_fill_{pool}")
        jobs = list(fill([each["metadata"] for each in nodes]))
        self._chance.shuffle(jobs)
        spare = (1 - FULL) * sum(job.size for job in jobs)
        gone = set()
        for job in jobs:
            if job.size <= spare:
                spare -= job.size
                gone.add(job.name)
        return [job for job in jobs if job.name not in gone]

    def _jobs_for(self, room, *kinds):
        """Jobs that use up the room, each with how much is left after it. The larger a job, the longer it runs."""
        choices = [
            (kind, size, n) for kind in kinds for size, n in KINDS[kind][1].items() if self._is_in_scale(kind, size)
        ]
        while fitting := [each for each in choices if each[1] <= room]:
            [(kind, size, _)] = self._chance.choices(fitting, [n * min(size, CPUS_A_NODE) for _, size, n in fitting])
            room -= size
            yield self._job(kind, size, self._chance.randrange(TEAMS)), room

    def _fill_training(self, nodes):
        slots = [each for each in nodes for _ in range(MEMBERS_A_NODE)]
        for job, left in self._jobs_for(len(slots), IN_ONE_RACK, IN_FEW_RACKS):
            hosts = slots[left : left + job.size]
            for each, host in zip(job.pods, hosts, strict=True):
                each["spec"]["nodeName"] = host["name"]
                if hosts[0]["labels"][RACK] != hosts[-1]["labels"][RACK]:
                    each["metadata"]["annotations"].pop(REQUIRED_LEVEL, None)
            yield job

    def _fill_general(self, nodes):
        for host in nodes:
            for job, _ in self._jobs_for(CPUS_A_NODE, PLAIN, VOLUME):
                job.pods[0]["spec"]["nodeName"] = host["name"]
                if job.needs:
                    job.needs = volumes.bound(job.name, host["labels"][ZONE], key=ZONE)
                    job.needs[0]["status"] = {
                        "phase": "Bound",
                        "accessModes": ["ReadWriteOnce"],
                        "capacity": job.needs[1]["spec"]["capacity"],
                    }
                    _move(job.needs, job.namespace)
                yield job

    def _fill_aligned(self, nodes):
        for host in nodes:
            for numa, cores in enumerate(CORES):
                for job, left in self._jobs_for(2 * len(cores), ALIGNED):
                    first, last = cores[left // 2], cores[(left + job.size) // 2 - 1]
                    grant = {"numa": [numa], "cpus": f"{first}-{last},{first + 48}-{last + 48}"}
                    if gpus := job.size // 12:
                        grant["devices"] = [{"resource": GPU, "count": gpus, "among": [[numa]]}]
                    recorded = json.dumps({"version": 1, "containers": {"main": grant}})
                    job.pods[0]["metadata"]["annotations"][ALLOCATION_ANNOTATION] = recorded
                    job.pods[0]["spec"]["nodeName"] = host["name"]
                    yield job

    def _fill_claims(self, nodes):
        for host in nodes:
            for job, left in self._jobs_for(DEVICES_A_NODE, CLAIM):
                job.pods[0]["spec"] |= {"nodeName": host["name"], "resourceClaims": devices.claims(job.name)}
                job.needs = [_allocated_claim(job, host["name"], range(left, left + job.size))]
                yield job


def _nodes(pool, number):
    if pool == "aligned":
        nodes = workloads.numa_fleet(number)
    else:
        gpus = {GPU: DEVICES_A_NODE} if pool == "training" else {}
        nodes = [node(f"{pool}-{i}", CPUS_A_NODE, "256Gi", resources=gpus) for i in range(number)]
    for i, each in enumerate(nodes):
        rack = i // NODES_A_RACK
        each["metadata"]["labels"] |= {"pool": pool, ZONE: f"zone-{i % 3}"}
        each["metadata"]["labels"] |= {RACK: f"{pool}-{rack}", BLOCK: f"{pool}-{rack // RACKS_A_BLOCK}"}
    return nodes


def _move(storage, to):
    """Puts claims, and their volumes' references to them, into a namespace."""
    for each in storage:
        holder = each["metadata"] if each["kind"] == "PersistentVolumeClaim" else each["spec"].get("claimRef", {})
        holder["namespace"] = to


def _allocated_claim(job, host, numbers):
    """It is reserved for no pod yet, since the pod's UID is not known."""
    made = devices.device_claim(job.name, devices.request(count=job.size), namespace=job.namespace)
    made["metadata"]["finalizers"] = [FINALIZER]
    results = [{"request": "gpu", "driver": devices.DRIVER, "pool": host, "device": f"gpu-{i}"} for i in numbers]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host]}]}
    return made | {
        "status": {"allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}}
    }
