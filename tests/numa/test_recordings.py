"""Every admission recorded from the real kubelet, with a fresh report and with one that lags."""

import gzip
import json
from pathlib import Path

import pytest

from shim.model.cpulist import mask_of, parse_cpulist
from shim.model.pod import decode_pod
from shim.model.quantity import amount
from shim.model.report import Report
from shim.numa import refusal
from shim.numa.admission import Admitted, admit
from shim.numa.occupancy import reconcile
from shim.numa.predictions import Resident
from shim.numa.refusal import Refused

RECORDINGS = sorted((Path(__file__).parents[1] / "cases" / "kubelet").glob("*.json.gz"))
REASONS = {
    "TopologyAffinityError": {refusal.MISALIGNED},
    "SMTAlignmentError": {refusal.NO_WHOLE_CORES},
    "UnexpectedAdmissionError": {refusal.NO_CPUS, refusal.NO_DEVICES, refusal.NO_MEMORY},
}

every_recording = pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name.removesuffix(".json.gz"))


class Step:
    def __init__(self, recorded):
        self.name = recorded["add"]["metadata"]["name"]
        self.demand = decode_pod(json.dumps(recorded["add"]).encode()).signature.numa_request
        self.admitted = recorded["admitted"]
        self.reason = recorded.get("reason", "")
        self.allocations = {entry["container"]: entry for entry in recorded.get("allocations", [])}
        self.prediction = ""

    def cpus(self, container):
        return parse_cpulist(self.allocations.get(container, {}).get("cpus", ""))


class Recording:
    def __init__(self, path):
        case = json.loads(gzip.decompress(path.read_bytes()))
        self.topology = case["topology"] | {"podLevelManagers": False}  # Kubernetes 1.34 has no such gate
        self.steps = [Step(step) if "add" in step else step["delete"] for step in case["steps"]]

    def admissions(self):
        """Each newcomer, with who ran when it came and who ran one change earlier."""
        running, earlier = [], []
        for step in self.steps:
            if isinstance(step, str):
                earlier, running = running, [other for other in running if other.name != step]
                continue
            yield step, running, earlier
            if step.admitted:
                earlier, running = running, [*running, step]

    def occupancy(self, running, reported):
        held = [{"pod": step.name, **entry} for step in reported for entry in step.allocations.values()]
        report = Report.model_validate({**self.topology, "allocations": held})
        return reconcile(report, [Resident(step.name, step.demand, step.prediction) for step in running]).occupancy

    def steals(self, step, running):
        """Did the kubelet hand out a reserved CPU, or one in use?"""
        taken = parse_cpulist(self.topology["reservedCpus"])
        for other in running:
            for container in other.allocations:
                taken |= other.cpus(container)
        for container in step.demand.containers:
            if step.cpus(container.name) & taken:
                return True
            if container.role != "init":
                taken |= step.cpus(container.name)
        return False

    def check(self, step, running, verdict):
        if self.steals(step, running):
            assert verdict.reason == refusal.CPU_BUG, step.name
        elif step.admitted:
            assert isinstance(verdict, Admitted), (step.name, verdict)
            self.check_allocation(step, {grant.container: grant for grant in verdict.allocation.grants})
        elif step.reason in REASONS:
            assert isinstance(verdict, Refused), step.name
            assert verdict.reason in REASONS[step.reason], (step.name, step.reason, verdict)
        else:  # the topology manager passed it, and the totals did not
            assert step.reason.startswith("OutOf")
            assert isinstance(verdict, Admitted) or verdict.reason == refusal.CPU_BUG, (step.name, verdict)

    def check_allocation(self, step, grants):
        assert step.allocations.keys() <= grants.keys(), step.name
        roles = {container.name: container.role for container in step.demand.containers}
        for name, grant in grants.items():
            entry = step.allocations.get(name, {})
            assert grant.cpus == step.cpus(name), (step.name, name)
            assert grant.device_counts() == {resource: len(ids) for resource, ids in entry.get("devices", {}).items()}
            for resource, ids in entry.get("devices", {}).items():
                kinds = {
                    mask_of(device["numa"]) for device in self.topology["devices"][resource] if device["id"] in ids
                }
                assert kinds <= {kind for draw in grant.devices if draw.resource == resource for kind in draw.among}
            if roles[name] != "init":  # whose memory was free again when the recording was made
                blocks = entry.get("memory", [])
                given = {(b["resource"], mask_of(b["numa"]), amount(b["resource"], b["size"])) for b in blocks}
                assert {(block.resource, block.nodes, block.size) for block in grant.memory} == given, (step.name, name)


def test_the_recordings_are_there():
    assert len(RECORDINGS) >= 31


@every_recording
def test_a_fresh_report_gives_the_kubelets_verdict_and_allocation(path):
    recording = Recording(path)
    for step, running, _ in recording.admissions():
        recording.check(step, running, admit(recording.occupancy(running, running), step.demand))


@every_recording
def test_a_report_one_change_behind_gives_the_same_or_waits_for_a_random_draw(path):
    recording = Recording(path)
    for step, running, earlier in recording.admissions():
        state = recording.occupancy(running, earlier)
        verdict = admit(state, step.demand)
        if isinstance(verdict, Refused) and verdict.reason == refusal.AWAITING_REPORT:
            assert any("devices" in entry for entry in running[-1].allocations.values()), step.name
        elif state.open_draws and not step.admitted and step.reason in REASONS:
            assert isinstance(verdict, Refused), step.name  # the reason may depend on the draw
        elif not (isinstance(verdict, Admitted) and verdict.allocation.uncertain and state.open_draws):
            recording.check(step, running, verdict)


@every_recording
def test_with_a_report_that_never_updates_no_pod_is_admitted_that_the_kubelet_refused(path):
    recording = Recording(path)
    for step, running, _ in recording.admissions():
        verdict = admit(recording.occupancy(running, []), step.demand)
        if step.reason in REASONS:
            assert isinstance(verdict, Refused), step.name
        elif step.admitted:
            if isinstance(verdict, Refused) or verdict.allocation.uncertain:
                return  # we would not have bound it, or would wait now, so the histories part
            step.prediction = verdict.allocation.to_annotation()
