"""The `shim` command, run in this process."""

import gc
import json
from typing import NamedTuple

import pytest

from shim.cli.main import main
from tests.offline.builders import as_list
from tests.offline.conftest import save  # noqa: F401


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """The output, whatever its line breaks and columns."""
        return " ".join(self.out.split())


@pytest.fixture
def shim(save, capsys, monkeypatch):  # noqa: F811
    """`cluster` and `new` are lists of objects, for `--cluster` and `-f`."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("KUBECONFIG", "absent")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)

    def run(command, *, cluster=None, new=None):
        arguments = command.split()
        arguments += ["--cluster", save(as_list(*cluster), "cluster.json")] if cluster is not None else []
        arguments += ["-f", save(as_list(*new), "new.json")] if new is not None else []
        monkeypatch.setattr("sys.argv", ["shim", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return Result(ending.value.code, *capsys.readouterr())

    yield run
    gc.unfreeze()
    gc.enable()
