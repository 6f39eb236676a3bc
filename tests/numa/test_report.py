"""Reading the node annotation, and the documents that describe it."""

import json
import random
import re
from pathlib import Path

import pytest

from shim.model.cpulist import CpulistError, format_cpulist, ids_of, mask_of, parse_cpulist
from shim.model.report import Report, ReportError, parse_report
from shim.numa import refusal
from shim.numa.allocation import Allocation
from tests.numa.machines import GPU, machine

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("text", "ids"), [("", []), ("3", [3]), ("0-2,8", [0, 1, 2, 8]), (" 5, 1-1\n", [1, 5])])
def test_cpulists_are_read(text, ids):
    assert ids_of(parse_cpulist(text)) == ids


@pytest.mark.parametrize("text", ["a", "3-1", "1,,2", "-1", "1-", "0-8192", "0-99999999999", "\u0663"])
def test_what_is_no_cpulist_is_refused(text):
    with pytest.raises(CpulistError):
        parse_cpulist(text)


def test_cpulists_are_written_as_the_kernel_does_and_read_back():
    assert format_cpulist(mask_of([0, 1, 3, 5, 6, 7])) == "0-1,3,5-7"
    for mask in map(random.Random(1).getrandbits, range(200)):
        assert parse_cpulist(format_cpulist(mask)) == mask


def test_only_version_and_cpus_are_required_and_unknown_fields_are_ignored():
    report = parse_report('{"version": 1, "cpus": [{"cores": ["0"], "colour": "red"}], "rack": 7}')
    assert (report.topology_policy, report.topology_scope) == ("none", "container")
    assert (report.cpu_policy, report.memory_policy, report.boot_id) == ("none", "None", "")


def test_a_report_reads_the_same_however_it_was_saved():
    report = machine(2, 2, gpus=[[0]], memory=(1, 1), bootId="b")
    clean = parse_report(json.dumps(report))
    assert parse_report("\ufeff" + json.dumps(report, indent=2).replace("\n", "\r\n")) == clean
    assert parse_report(clean.to_annotation()) == clean


def test_options_are_switched_on_as_the_kubelet_reads_them():
    options = {"full-pcpus-only": "True", "align-by-socket": "0", "from-the-future": "false"}
    report = machine(2, cpuOptions=options, topologyOptions={"max-allowable-numa-nodes": "16"})
    assert parse_report(json.dumps(report)).enabled_options() == {"full-pcpus-only"}


BROKEN = {
    "not JSON": ("{", "malformed", "Invalid JSON"),
    "nested without end": ("[" * 100_000, "malformed", "Invalid JSON"),
    "no CPUs": ({"version": 1}, "malformed", "cpus: Field required"),
    "bad cpulist": (machine(2, reservedCpus="0-x"), "malformed", "reservedCpus: '0-x' is not a cpulist"),
    "bad size": (machine(2, numa=[{"id": 0, "memory": {"memory": "1K"}}]), "malformed", "not a quantity"),
    "bad switch": (machine(2, cpuOptions={"full-pcpus-only": "yes"}), "malformed", "true or false"),
    "newer": ({"version": 2, "cpus": "all"}, "newer version", "version 2"),
    "policy": (machine(2, policy="tightest"), "unknown policy", "topologyPolicy 'tightest'"),
    "option": (machine(2, options=["from-the-future"]), "unknown policy", "from-the-future"),
    "CPU twice": (machine(cpus=[{"cores": ["0-1", "1-2"]}]), "inconsistent", "CPU 1 is in two cores"),
    "no cores": (machine(cpus=[{"cores": []}]), "inconsistent", "no CPU"),
    "NUMA node missing": (machine(2, 2, numa=[{"id": 0}]), "inconsistent", "NUMA node 1"),
    "distances": (machine(2, numa=[{"id": 0, "distances": [10]}, {"id": 1}]), "inconsistent", "2 distances"),
    "no memory": (machine(2, memoryPolicy="Static"), "inconsistent", "memory"),
    "device twice": (machine(2, devices={GPU: [{"id": "a"}] * 2}), "inconsistent", "device 'a'"),
    "container twice": (machine(2, allocations=[{"pod": "p", "container": "c"}] * 2), "inconsistent", "p/c"),
    "17 NUMA nodes": (machine(*[1] * 17), "too large", "16 NUMA nodes"),
    "too long": (" " * 300_000, "too large", "characters"),
}


@pytest.mark.parametrize(("report", "reason", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_report_names_its_cause(report, reason, cause):
    with pytest.raises(ReportError) as caught:
        parse_report(report if isinstance(report, str) else json.dumps(report))
    assert caught.value.reason == reason
    assert cause in str(caught.value)


def test_without_a_policy_many_numa_nodes_are_fine():
    assert len(parse_report(json.dumps(machine(*[1] * 34, policy="none"))).numa_ids()) == 34


def test_the_committed_schema_is_current():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Report.model_json_schema()}
    advice = "write this schema to docs/schemas/topology.json"
    assert (DOCS / "schemas" / "topology.json").read_text() == json.dumps(schema, indent=2) + "\n", advice


def test_the_manuals_examples_load_and_it_explains_every_reason():
    manual = (DOCS / "topology.md").read_text()
    report, allocation = re.findall(r"```json\n(.*?)```", manual, re.DOTALL)
    assert parse_report(report).allocations
    assert Allocation.from_annotation(allocation).grants
    reasons = [value for name, value in vars(refusal).items() if name.isupper() and value.startswith("node(s) ")]
    assert [reason for reason in reasons if reason.removeprefix("node(s) ") not in manual] == []
