"""Running a copy of the program that was installed outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from e2e.support import wait_for
from shim.sandbox.objects import node, pod

ROOT = Path(__file__).parents[2]


def run(*command, cwd, env=None):
    """Its output. Nothing leads it back to the checkout."""
    outside = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")}
    result = subprocess.run(command, cwd=cwd, env=outside | (env or {}), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


def files_of(package):
    return {path.relative_to(package) for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def schedules_a_pod(cluster, command, kubeconfig):
    cluster.api.create_many([node("n1"), pod("a", cpu=1)])
    process = cluster.spawn([*command, "run", f"--kubeconfig={kubeconfig}", "--listen=127.0.0.1:0"])
    wait_for(lambda: cluster.api.placements() or not process.running())
    assert (cluster.api.placements(), process.stop()) == ({"a": "n1"}, 0), process.logs()
