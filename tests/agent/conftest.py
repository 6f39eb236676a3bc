import sys
import tempfile
from pathlib import Path

import pytest

from shim.cli.main import main
from tests.agent.nodes import Node


@pytest.fixture
def root():
    """Not `tmp_path`: a socket's path has room for 107 bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def node(root):
    return Node(root)


@pytest.fixture
def agent(root, monkeypatch, capsys):
    def run(*args):
        monkeypatch.delenv("NODE_NAME", raising=False)
        monkeypatch.setattr(sys, "argv", ["shim", "agent", "--root", str(root), *args])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run
