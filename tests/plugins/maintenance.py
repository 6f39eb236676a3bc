"""A filter in one file, as docs/architecture.md says to write one. It declares nothing that would make it fast."""

import numpy as np
from msgspec.json import decode

from shim.framework.cycle import FilterResult
from shim.framework.interface import NodePlugin
from shim.model.resources import Resource
from shim.model.wire import Decoder, Named, Wire

WINDOWS = Resource("MaintenanceWindow", "example.com/v1", "maintenancewindows", namespaced=True, optional=True)
EXEMPT = "example.com/runs-during-maintenance"
REASON = "node(s) were under maintenance"


class Window(Wire):
    metadata: Named


class Maintenance(NodePlugin):
    """Rejects each node that has a MaintenanceWindow of its name."""

    name = "maintenance"
    kinds = {WINDOWS: Decoder(lambda raw: decode(raw, type=Window).metadata, Window)}
    annotations = (EXEMPT,)

    def filter(self, cycle, pod):
        windows = [node and cycle.state.listers.get(WINDOWS, f"default/{node.name}") for node in cycle.index.nodes]
        if EXEMPT not in pod.annotations:
            yield FilterResult(np.array([window is not None for window in windows]), REASON)
