"""Builders for reports and demands, and a node that remembers what was placed on it."""

from shim.model.numa_request import ContainerRequest, NumaRequest
from shim.model.report import Report
from shim.numa.admission import Admitted, admit
from shim.numa.occupancy import reconcile
from shim.numa.predictions import Resident

GPU = "example.com/gpu"
NIC = "example.com/nic"
GI = 2**30


def machine(*cores, threads=1, sockets=None, policy="single-numa-node", options=(), gpus=(), memory=(), **fields):
    """A report as JSON's types. NUMA node n has `cores[n]` cores; siblings are adjacent: `0,1`, `2,3`.

    `gpus` gives each one's NUMA nodes, and `memory` each node's GiB under the Static policy.
    """
    groups, first = [], 0
    for node, count in enumerate(cores):
        lists = [f"{cpu}-{cpu + threads - 1}" for cpu in range(first, first + count * threads, threads)]
        groups.append({"numa": node, "socket": node * (sockets or len(cores)) // len(cores), "cores": lists})
        first += count * threads
    report = {"version": 1, "topologyPolicy": policy, "cpuPolicy": "static", "cpus": groups}
    report["cpuOptions"] = dict.fromkeys(options, "true")
    if gpus:
        report["devices"] = {GPU: [{"id": f"gpu-{i}", "numa": nodes} for i, nodes in enumerate(gpus)]}
    if memory:
        report["memoryPolicy"] = "Static"
        report["numa"] = [{"id": node, "memory": {"memory": f"{size}Gi"}} for node, size in enumerate(memory)]
    return report | fields


def container(name="main", role="app", cpus=0, gpus=None, memory=0):
    devices = () if gpus is None else ((GPU, gpus),)
    return ContainerRequest(name, role, cpus, (("memory", memory * GI),) if memory else (), devices)


def init(**wants):
    return container("init", "init", **wants)


def pod(*containers, single_numa=False, **wants):
    return NumaRequest(containers or (container(**wants),), single_numa)


class Node:
    def __init__(self, report):
        self.report = {"allocations": []} | report
        self.residents = []

    def lists(self, uid, demand=None, container="main", cpus="", gpus=(), memory=()):
        """The report shows this container. Without a `demand`, no resident is added."""
        entry = {"pod": uid, "container": container, "cpus": cpus}
        entry["devices"] = {GPU: [f"gpu-{i}" for i in gpus]} if gpus else {}
        entry["memory"] = [{"numa": nodes, "size": f"{size}Gi"} for nodes, size in memory]
        self.report["allocations"] = [*self.report["allocations"], entry]
        return self.hosts(uid, demand, started=True) if demand else self

    def hosts(self, uid, demand, prediction="", started=False):
        self.residents.append(Resident(uid, demand, prediction, started))
        return self

    def loses(self, uid):
        self.residents = [resident for resident in self.residents if resident.uid != uid]
        return self

    @property
    def state(self):
        return reconcile(Report.model_validate(self.report), self.residents).occupancy

    def admit(self, demand):
        return admit(self.state, demand)

    def predict(self, demand):
        verdict = self.admit(demand)
        assert isinstance(verdict, Admitted), verdict
        return verdict.allocation.describe()

    def place(self, uid, demand):
        """As the scheduler does: predict, and keep the prediction with the pod."""
        described = self.predict(demand)
        self.hosts(uid, demand, self.admit(demand).allocation.to_annotation())
        return described
