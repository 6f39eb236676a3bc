"""The commands in the README and docs/ work as they are written.

An example is a fenced block, or all the inline commands of a page. One that uses kubectl or installs a chart gets an
empty cluster, and the others share the demo's. The tutorial has a test of its own.
"""

import os
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass
from itertools import takewhile

import pytest
from typer.testing import CliRunner

from e2e.support.command import SHIM
from e2e.test_tutorial import TUTORIAL
from shim.cli.main import app
from shim.sandbox.binaries import binary
from shim.sandbox.objects import config_map, namespace, node
from tests.chart.rendering import CHART, IMAGE, helm
from tests.test_docs import FENCE, PAGES, ROOT, prose

NOT_RUN_HERE = {
    r"make demo|shim demo --keep": "e2e/test_demo.py::test_the_demo_tells_its_story",
    r"shim demo --empty": "e2e/test_tutorial.py::test_each_command_prints_what_the_tutorial_shows",
    r"make (test(-versions|-vm)?|lint|format)|source \.venv/bin/activate": "none can: these make and run the tests",
    r"(CASES=\d+ )?\.venv/bin/pytest .*": "none can: it runs the tests",
    r"make record-(parity|kubelet)": "none can: they rewrite tests/cases, and one needs QEMU",
    r"kubectl apply --dry-run=server.*": "none can: it shows what the API server checks, and runs none of ours",
    r"make chaos": "e2e/test_chaos.py::test_after_faults_all_that_fits_is_bound",
    r"make (bench|soak)|(\.venv/bin/)?python -m e2e\.bench\..*": "none can: benchmarks need a quiet machine",
    r"pip install .*": "e2e/test_install.py::test_an_installed_copy_is_whole_and_schedules",
    r"docker build .*": "e2e/test_image.py::test_the_entry_point_schedules_and_stops_on_sigterm",
    r"shim agent (--root DIR )?--print": "tests/agent/test_command.py::test_a_copied_tree_gives_what_its_kubelet_did",
    r"shim agent --node-name \S+": "e2e/test_agent.py::test_the_annotation_follows_the_kubelet_and_is_put_back",
    r"shim (hold|release|promote) .+": "e2e/test_control.py::test_a_hold_and_a_promotion_survive_a_restart",
    r"shim move .+": "e2e/test_control.py::test_jobs_move_out_of_a_paused_queue_under_the_acl_of_the_new_one",
    r"shim run --open-api": "tests/service/web/test_guard.py::test_open_api_answers_anyone_under_any_name",
    r"python3 - > GetAllocatableResources\.pb .*": "none can: it needs a kubelet's socket",
    r"kubectl port-forward .+": "none can: it needs a kubelet",
    r"kubectl get -o json": "none can: it names a format, and no kind",
}
"""Every other command is run. With each of these, the test that covers it, or why none can."""

PROGRAMS = r"shim|kubectl|helm|make|pip|docker|python3?|pytest|curl|\.venv/bin/\w+"
ONLY_A_NAME = re.compile(r"(shim|kubectl|helm) [a-z][a-z-]*")
ASSIGNMENT = re.compile(r"(\w+)=(\S+)")
QUEUES = FENCE.search((ROOT / "docs/queues.md").read_text())[2]
FILES = {
    "queues.yaml": QUEUES,
    "FILE": QUEUES,
    "draft.yaml": QUEUES.replace("{vcore: 40", "{vcores: 40").replace("400Gi", "0.5Ti"),
    "app.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: app, image: app}]}}",
    "yunikorn/Chart.yaml": "{apiVersion: v2, name: yunikorn, version: 1.0.0}",
    "yunikorn/templates/defaults.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: yunikorn-defaults}",
}


@dataclass
class Example:
    place: str
    commands: list[str]
    output: str | None = None

    def says(self, pattern):
        return any(re.search(pattern, command) for command in self.commands)


def commands_in(script):
    """One for each line, with its continuation lines or its here-document, and without its comment."""
    lines = re.finditer(r"^.*<<'(\w+)'\n(?s:.*?)^\1$|^.+", script.replace("\\\n", ""), re.MULTILINE)
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line[0]).strip() for line in lines)))


def examples_in(page):
    text = page.read_text()
    for block in FENCE.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        if block[1] in ("sh", "bash", "shell"):
            yield Example(f"{page.name}:{line}", commands_in(block[2]))
        elif block[1] == "console":
            command, _, output = block[2].removeprefix("$ ").partition("\n")
            yield Example(f"{page.name}:{line}", [command], output)
    spans = (" ".join(span.replace(r"\|", "|").split()) for span in re.findall(r"`([^`]+)`", prose(page)))
    yield Example(
        page.name, list(dict.fromkeys(span for span in spans if re.match(rf"(\w+=\S+ )*({PROGRAMS}) ", span)))
    )


def excuse_for(command):
    return next((pattern for pattern in NOT_RUN_HERE if re.fullmatch(pattern, command, re.DOTALL)), None)


def to_run(example):
    commands = [each for each in example.commands if not (excuse_for(each) or ONLY_A_NAME.fullmatch(each))]
    return Example(example.place, commands, example.output)


WRITTEN = [example for page in PAGES if page != TUTORIAL for example in examples_in(page)]
COMMANDS = sorted({command for example in WRITTEN for command in example.commands})
RUNNABLE = [example for example in map(to_run, WRITTEN) if example.commands]
OPERATING = [example for example in RUNNABLE if example.says(r"kubectl |helm (?!template)")]
ASKING = [example for example in RUNNABLE if example not in OPERATING]


@pytest.fixture
def follow(tmp_path):
    """Type an example into a shell, in a folder with the files that the manual takes its reader to have."""
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    (tmp_path / "charts").symlink_to(CHART.parent)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    helm("create", tmp_path / "chart")
    programs = {"shim": SHIM, "helm": [str(binary("helm"))], "kubectl": [str(binary("kubectl"))]}
    prelude = "".join(f'{name}() {{ {shlex.join(argv)} "$@"; }}\n' for name, argv in programs.items())

    def run(example, kubeconfig):
        env = os.environ | {"KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path), "IMAGE": IMAGE["image"]["repository"]}
        for command in example.commands:
            if assignment := ASSIGNMENT.fullmatch(command):
                env[assignment[1]] = assignment[2]
                continue
            assert re.match(rf"({'|'.join(programs)}) ", command), f"run it here, or add it to NOT_RUN_HERE: {command}"
            shell = ["bash", "-euo", "pipefail", "-c", prelude + command]
            result = subprocess.run(shell, cwd=tmp_path, env=env, capture_output=True, text=True)
            if example.output is not None:
                assert result.stdout + result.stderr == example.output
            else:
                pods_wait = result.returncode == 1 and "shim dry-run" in command and "would wait" in result.stdout
                assert result.returncode == 0 or pods_wait, f"{command}\n{result.stdout}{result.stderr}"

    return run


class TestOnTheDemo:
    @pytest.fixture(scope="class")
    @staticmethod
    def kubeconfig():
        with subprocess.Popen([*SHIM, "demo", "--keep"], stdout=subprocess.PIPE, text=True) as demo:
            try:
                story = "".join(takewhile(lambda line: "kubectl get" not in line, demo.stdout))
                yield re.search(r"KUBECONFIG=(\S+)", story)[1]
            finally:
                demo.send_signal(signal.SIGINT)

    @pytest.mark.parametrize("example", ASKING, ids=lambda example: example.place)
    def test_questions_are_answered(self, example, kubeconfig, follow):
        follow(example, kubeconfig)


@pytest.mark.parametrize("example", OPERATING, ids=lambda example: example.place)
def test_installing_and_removing_work(example, cluster, api, follow, tmp_path):
    def install(name, chart, where, values=None):
        helm("install", name, chart, f"--namespace={where}", values=values, kubeconfig=cluster.kubeconfig)

    api.create(node("worker-1"))
    if example.says("-n yunikorn"):
        api.create(namespace("yunikorn"))
        api.create(config_map("yunikorn-configs", {"queues.yaml": QUEUES}, namespace="yunikorn"))
        install("yunikorn", tmp_path / "yunikorn", "yunikorn")
    elif example.says("-n shim-system") and not example.says("helm install shim-scheduler"):
        api.create(namespace("shim-system"))
        install("shim-scheduler", CHART, "shim-system", IMAGE)
        lease = {"name": "shim-scheduler", "namespace": "shim-system"}
        api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": lease})
    follow(example, cluster.kubeconfig)


def test_what_is_only_named_or_not_run_still_exists():
    for command in (each for each in COMMANDS if excuse_for(each) or ONLY_A_NAME.fullmatch(each)):
        program, *arguments = command.split()
        if program == "shim":
            assert CliRunner().invoke(app, [*arguments, "--help"]).exit_code == 0, command
        elif program == "make":
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
        elif benchmark := re.search(r"e2e\.bench\.(\w+)", command):
            assert (ROOT / f"e2e/bench/{benchmark[1]}.py").exists()
        elif program in ("kubectl", "helm"):
            assert subprocess.run([binary(program), arguments[0], "--help"], capture_output=True).returncode == 0


def test_every_excuse_is_needed_and_names_a_real_test():
    assert set(map(excuse_for, COMMANDS)) >= set(NOT_RUN_HERE)
    for cover in NOT_RUN_HERE.values():
        path, _, test = cover.partition("::")
        assert cover.startswith("none can: ") or f"def {test}" in (ROOT / path).read_text()
