"""The sandbox's programs: found or named clearly, and never left behind."""

import os
import subprocess
import sys

import pytest

from shim.model.errors import UserError
from shim.sandbox.binaries import binary
from shim.sandbox.process import Process


def test_a_program_that_kube_bin_lacks_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBE_BIN", str(tmp_path))
    with pytest.raises(UserError, match=f"etcd is not in {tmp_path}, which KUBE_BIN names"):
        binary("etcd")


def test_a_cache_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.delenv("KUBE_BIN", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(UserError, match=r"cannot keep etcd in .*Not a directory"):
        binary("etcd")


def test_a_program_that_dies_while_starting_is_quoted(tmp_path):
    process = Process(["sh", "-c", "echo starting; echo port in use; exit 3"], tmp_path / "log")
    with pytest.raises(UserError, match=r"^sh exited with code 3: port in use$"):
        process.wait_until(lambda: False)


def test_a_child_ends_when_its_parent_is_killed(tmp_path):
    os.mkfifo(log := tmp_path / "log")
    script = (
        "import pathlib, sys; from shim.sandbox.process import Process;"
        "child = Process(['sleep', '600'], pathlib.Path(sys.argv[1])); print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, log]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent, log.open() as output:
        parent.stdout.readline()
        parent.kill()
        assert output.read() == ""  # the pipe ends only when the child, its last writer, has gone
