import pytest

from shim.offline.reading.kinds import known_kinds
from shim.offline.redaction import kept_annotations
from shim.plugins import registry
from tests.cli.conftest import save, shim  # noqa: F401
from tests.planner.conftest import start  # noqa: F401
from tests.plugins.example_groups import ExampleGroups
from tests.plugins.maintenance import Maintenance


@pytest.fixture
def registered(monkeypatch):
    """Each example plugin gets its line in the registry."""
    node_plugins, gang_sources = registry.node_plugins, registry.gang_sources
    monkeypatch.setattr(registry, "node_plugins", lambda settings: [*node_plugins(settings), Maintenance()])
    monkeypatch.setattr(registry, "gang_sources", lambda settings: [*gang_sources(settings), ExampleGroups()])
    known_kinds.cache_clear()
    kept_annotations.cache_clear()
    yield
    known_kinds.cache_clear()
    kept_annotations.cache_clear()
