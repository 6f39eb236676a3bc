"""The Dockerfile, without a container engine: its steps run in a folder, and its entry point as its user."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from e2e.support.dockerfile import CONTEXT, STEPS
from e2e.support.installed import ROOT, copy, run, schedules_a_pod
from tests.queues.files import file, queue

pytestmark = pytest.mark.timeout(900)

LAST = dict(STEPS)
UID, GID = map(int, LAST["USER"].split(":"))
# Only root can become the image's user. Anyone else is not root already.
AS_USER = ["setpriv", f"--reuid={UID}", f"--regid={GID}", "--clear-groups"] if os.geteuid() == 0 else []


def shared_python():
    """An interpreter that the image's user may run, as one in root's home is not."""
    probe = ["-c", "import ensurepip, sys; assert sys.version_info >= (3, 11)"]
    for python in (Path(sys.executable).resolve(), "/usr/local/bin/python3", "/usr/bin/python3"):
        if subprocess.run([*AS_USER, "env", python, *probe], cwd="/", capture_output=True, check=False).returncode == 0:
            return python
    pytest.fail("no Python 3.11 with venv that other users may run: install python3-venv")


def build(root):
    for instruction, text in STEPS:
        if instruction == "WORKDIR":
            (work := root / text.lstrip("/")).mkdir()
        elif instruction == "COPY" and not text.startswith("--from"):
            *sources, target = text.split()
            for source in sources:
                assert source in CONTEXT, f".dockerignore leaves {source} out"
                copy(ROOT / source, work / target)
        elif instruction == "RUN":
            line = re.sub("^python ", f"{shared_python()} ", text).replace("/opt/", f"{root}/opt/")
            run("sh", "-c", f"umask 022 && {line}", cwd=work)
    shutil.rmtree(work)  # the last stage takes only /opt/shim


@pytest.fixture(scope="module")
def root():
    """Not `tmp_path`, which only its owner may enter."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        build(folder)
        (folder / "home").mkdir(mode=0o555)
        yield folder


def container(root):
    """The start of a command that runs as in the image."""
    env = LAST["ENV"].replace("/opt/", f"{root}/opt/").replace("$PATH", "/usr/bin:/bin").split()
    return [*AS_USER, "env", "-i", f"HOME={root}/home", f"TMPDIR={root}/home", *env]


def entry_point(root):
    return [*container(root), *json.loads(LAST["ENTRYPOINT"])]


def test_hadolint_finds_nothing():
    hadolint = shutil.which("hadolint", path=Path(sys.executable).parent) or "hadolint"
    assert run(hadolint, "--failure-threshold=style", "Dockerfile", cwd=ROOT) == ""


def test_every_constraint_is_an_exact_version():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert lines
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []


def test_the_user_is_not_root_and_cannot_write_to_its_home(root):
    assert UID != 0
    assert run(*container(root), "sh", "-c", 'test ! -w "$HOME" && id -u', cwd=root).strip() not in ("", "0")


def test_the_entry_point_lists_the_commands_and_can_load_each_program(root):
    usage = run(*entry_point(root), *json.loads(LAST["CMD"]), cwd=root)
    assert {"run", "agent", "admission", "check"} <= set(usage.split())
    run(*container(root), "python", "-c", "import shim.webhook.server, shim.agent.daemon", cwd=root)
    (queues := root / "queues.yaml").write_text(file(queue("batch")))
    queues.chmod(0o644)
    assert "is valid: 2 queues" in run(*entry_point(root), "check", queues, cwd=root)


def test_the_entry_point_schedules_and_stops_on_sigterm(root, cluster):
    authority, kubeconfig = root / "ca.crt", root / "kubeconfig"
    authority.write_text(cluster.authority.certificate.read_text())
    kubeconfig.write_text(cluster.kubeconfig.read_text().replace(str(cluster.authority.certificate), str(authority)))
    for path in (authority, kubeconfig):
        path.chmod(0o644)
    schedules_a_pod(cluster, entry_point(root), kubeconfig)
