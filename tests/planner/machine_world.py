"""A random world of NUMA machines that come and go, with kubelets that admit pods and reports that lag."""

import json

from shim.model.cpulist import format_cpulist
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.numa.admission import Admitted
from shim.planner.decisions import Bind
from shim.planner.recheck import pre_bind_check
from shim.sandbox.objects import ZONE, node
from tests.evaluating import apart, term, together
from tests.numa.machines import GPU, Node, machine
from tests.planner.builders import members, pod_group, replicas
from tests.planner.world import LEAVES, Job, World


class Kubelet(Node):
    """Knows what its pods really hold, whatever was predicted."""

    def take(self, pod):
        verdict = self.admit(pod.signature.numa_request)
        assert isinstance(verdict, Admitted), f"the kubelet turns {pod.name} away: {verdict}"
        self.hosts(pod.uid, pod.signature.numa_request, started=True)
        for grant in verdict.allocation.grants:
            self.lists(pod.uid, cpus=format_cpulist(grant.cpus), gpus=self._pick_gpus(grant))

    def keep_only(self, uids):
        self.residents = [each for each in self.residents if each.uid in uids]
        self.report["allocations"] = [each for each in self.report["allocations"] if each["pod"] in uids]

    def _pick_gpus(self, grant):
        taken = {gpu for each in self.report["allocations"] for gpu in each["devices"].get(GPU, ())}
        picked = []
        for draw in grant.devices:
            gpus = enumerate(self.report["devices"][GPU])
            free = [i for i, gpu in gpus if gpu["id"] not in taken and 1 << gpu["numa"][0] in draw.among]
            picked += [each for each in free if each not in picked][: draw.count]
        return picked


class MachineWorld(World):
    def __init__(self, seed):
        super().__init__(seed)
        self.kubelets = {}
        self.delete(*self.state.nodes.by_name, kind="Node")
        for _ in range(self.rng.randint(3, 4)):
            self._add_machine()

    def step(self):
        decisions = super().step()
        for bind in (each for each in decisions if isinstance(each, Bind)):
            assert pre_bind_check(self.planner.evaluator, self.state, bind.entry) == "", bind.entry.pod.name
        return decisions

    def submit(self):
        rng, name = self.rng, f"job{next(self._numbers)}"
        fields = {"queue": rng.choice(LEAVES), "priority": rng.choice((0, 0, 5, 10)), "labels": {"app": name}}
        if rng.random() < 0.15:
            return super().submit()
        if rng.random() < 0.15:
            self.jobs.append(Job(name, replicas(name, rng.randint(12, 20), cpu="200m", **fields), rng.randint(5, 90)))
            return None
        size, cpu = rng.choice(((1, 1), (1, 2), (1, 3), (1, 4), (2, 1), (2, 2), (3, 1)))
        fields |= {"cpu": cpu, "memory": "1Gi", "guaranteed": rng.random() < 0.8}
        if rng.random() < 0.4:
            fields["requests"] = {GPU: rng.choice((1, 2))}
        if rng.random() < 0.3:
            fields["affinity"] = rng.choice((apart(term(name)), together(term(name, ZONE))))
        if as_gang := size > 1 and rng.random() < 0.7:
            self.add(pod_group(name, size))
        pods = (members if as_gang else replicas)(name, size, app=name, **fields)
        self.jobs.append(Job(name, pods, rng.randint(5, 90)))
        return None

    def upset(self):
        if self.rng.random() < 0.6:
            return super().upset()
        lost = self.rng.choice(sorted(self.kubelets))
        self.delete(lost, kind="Node")
        self.run()
        stranded = {name for name, host in self.placements().items() if host == lost}
        restarted = {name for job in self.jobs if stranded & set(job.live.values()) for name in job.live.values()}
        self.delete(*sorted(self.pods().keys() & (stranded | restarted)))
        del self.kubelets[lost]
        return self._add_machine()

    def reconcile(self, finishing=True):
        super().reconcile(finishing)
        for name in self.kubelets:
            if self.rng.random() < 0.5:
                report = json.dumps(self._kubelet(name).report)
                self.patch(name, "Node", metadata={"annotations": {TOPOLOGY_ANNOTATION: report}})

    def _add_machine(self):
        rng, name = self.rng, f"m{next(self._numbers)}"
        cores, policy = (4, rng.choice((3, 4))), rng.choice(("single-numa-node", "single-numa-node", "restricted"))
        report = machine(*cores, policy=policy, gpus=[[0], [0], [1], [1]])
        self.kubelets[name] = Kubelet(report)
        notes, labels = {TOPOLOGY_ANNOTATION: json.dumps(report)}, {ZONE: rng.choice("ab")}
        self.add(node(name, sum(cores), labels=labels, annotations=notes, resources={GPU: 4}))

    def _kubelet(self, name):
        self.kubelets[name].keep_only({each.uid for each in self.pods().values()})
        return self.kubelets[name]

    def carry_out(self, decisions):
        for decision in decisions:
            entry = decision.entry if isinstance(decision, Bind) else None
            if entry and pre_bind_check(self.planner.evaluator, self.state, entry):
                self.remove(filter(None, [decision.replaces]))
                self.context.forget([entry.pod.uid])
                continue
            super().carry_out([decision])
            if entry and entry.pod.name in self.placements():
                self._kubelet(entry.node).take(entry.pod)
