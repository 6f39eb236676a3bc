import tempfile
from pathlib import Path

import pytest

from tests.agent.nodes import Node


@pytest.fixture
def root():
    """Not `tmp_path`: a socket's path has room for 107 bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def node(root):
    return Node(root)
