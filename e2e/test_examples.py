"""Every file in examples/ on a real API server. Those of dra/ and tutorial/ also have tests of their own."""

import json
import subprocess

import yaml

from e2e.support import wait_for
from e2e.support.definitions import definition
from e2e.support.scheduler import ALONE
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.resources import POD_GROUPS, PODS
from shim.queues import last_good
from shim.sandbox.binaries import binary
from shim.sandbox.devices import API
from shim.sandbox.objects import GPU, config_map, node
from tests.test_docs import ROOT, links

EXAMPLES = ROOT / "examples"
DOCUMENTS = {path: list(yaml.safe_load_all(path.read_text())) for path in sorted(EXAMPLES.rglob("*.yaml"))}
QUEUE_FILES = [path for path, (first, *_) in DOCUMENTS.items() if "kind" not in first]
WORKLOADS = [path for path in DOCUMENTS if path.parent == EXAMPLES and path not in QUEUE_FILES]


def kubectl_apply(cluster, paths, *flags):
    command = [binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cluster.folder}", "apply"]
    files = (f"--filename={path}" for path in paths)
    result = subprocess.run([*command, "--validate=strict", *files, *flags], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def pod_specs(value):
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from pod_specs(inner)


def queues_in_force(api):
    queues = last_good.decode(api.find("ConfigMap", "shim-scheduler-last-good-queues"))
    return queues and queues.text


def test_the_index_names_every_example():
    named = {EXAMPLES / path for path, _ in links(EXAMPLES / "README.md")}
    assert {*EXAMPLES.iterdir()} - named == {EXAMPLES / "README.md"}


def test_the_workloads_are_scheduled_and_the_queue_files_taken(cluster, api, scheduler):
    cpus = [{"numa": side, "cores": [str(core) for core in range(8 * side, 8 * side + 8)]} for side in (0, 1)]
    gpus = [{"id": f"gpu-{number}", "numa": [number % 2]} for number in range(8)]
    report = {"version": 1, "topologyPolicy": "single-numa-node", "cpuPolicy": "static", "reservedCpus": "0"}
    notes = {TOPOLOGY_ANNOTATION: json.dumps(report | {"cpus": cpus, "devices": {GPU: gpus}})}
    api.create(node("numa", 15, resources={GPU: 8}, annotations=notes))
    api.create_many(node(f"{r}{n}", resources={GPU: 4}, labels={"example.com/rack": r}) for r in "ab" for n in (1, 2))
    api.create(definition(POD_GROUPS))
    wait_for(lambda: api.lists(POD_GROUPS))
    cluster.start_controller_manager(["job"])
    scheduler(*ALONE)
    kubectl_apply(cluster, WORKLOADS)
    expected = ["aligned", *["allreduce"] * 4, "driver", "evaluate", *["grouped"] * 2, "hello", "tg", "tg", "train"]
    wait_for(lambda: sorted(name.partition("-")[0] for name in api.placements()) == expected)
    assert len({place[0] for name, place in api.placements().items() if name.startswith("allreduce")}) == 1

    api.create(config_map("yunikorn-configs", {}))
    for text in (path.read_text() for path in QUEUE_FILES):
        api.patch("ConfigMap", "yunikorn-configs", {"data": {"queues.yaml": text}})
        wait_for(lambda text=text: queues_in_force(api) == text)


def test_the_api_server_accepts_the_claims_and_the_operators_pods(cluster, api):
    """No operator's CRD is here, so of their files only the pod templates can be checked."""
    folders = [EXAMPLES / "operators/job.yaml", *[EXAMPLES / "dra"] * api.serves(API)]
    kubectl_apply(cluster, folders, "--dry-run=server")
    specs = list(pod_specs([documents for path, documents in DOCUMENTS.items() if path.parent.name == "operators"]))
    assert len(specs) > 10
    for spec in specs:
        body = {"metadata": {"name": "example"}, "spec": spec}
        api.request("POST", f"{PODS.path('default')}?dryRun=All&fieldValidation=Strict", body)
