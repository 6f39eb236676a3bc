"""Reads every source of one node, and reads again while the kubelet is still writing them."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from shim.agent import podresources, sysfs
from shim.agent.assemble import Document, Inputs, assemble
from shim.agent.checkpoints import read_states
from shim.agent.config import KubeletConfig, read_config
from shim.agent.sources import SourceError, Sources, exists, read_text, reading

log = logging.getLogger(__name__)

SETTLE_SECONDS = 0.1
SETTLE_READS = 5

KubeletRun = tuple[int, int]
"""Identifies one run of the kubelet: the inode and mtime of its socket, which it recreates at each start."""


@dataclass(frozen=True, slots=True)
class _StartupState:
    """What the kubelet reads only when it starts. It ignores later edits, so the report must ignore them too."""

    run: KubeletRun
    config: KubeletConfig
    machine: sysfs.Machine


class Collector:
    def __init__(self, sources: Sources, sleep: Callable[[float], None] = time.sleep) -> None:
        self._sources = sources
        self._sleep = sleep
        self._startup: _StartupState | None = None
        self._last_config: KubeletConfig | None = None
        self._settled: Document | None = None

    def collect(self) -> Document:
        """The node's report, or `SourceError`.

        One admission is several writes to three files, so a change counts once two reads in a row agree. If the
        kubelet never pauses, the last read counts: the next one follows soon.
        """
        previous = self._settled
        for _ in range(SETTLE_READS - 1):
            try:
                current = self._read()
            except SourceError:
                current = None
            if current is not None and current == previous:
                break
            previous = current
            self._sleep(SETTLE_SECONDS)
        else:
            current = self._read()
        self._settled = current
        return current

    def _read(self) -> Document:
        sources = self._sources
        config = read_config(sources.config, sources.drop_ins)
        run, allocatable = self._ask_kubelet()
        machine = None
        if self._startup and self._startup.run == run:
            if config not in (self._startup.config, self._last_config):
                log.warning("the kubelet's configuration was edited; the report follows when the kubelet restarts")
            self._last_config, config = config, self._startup.config
            if sysfs.read_online(sources.system) == self._startup.machine.online:
                machine = self._startup.machine
        machine = machine or sysfs.read_machine(sources.system)
        boot_id = read_text(sources.boot_id) if exists(sources.boot_id) else ""
        document = assemble(Inputs(boot_id, machine, config, allocatable, *read_states(sources, config, allocatable)))
        self._startup = _StartupState(run, config, machine) if run else None
        return document

    def _ask_kubelet(self) -> tuple[KubeletRun | None, podresources.Allocatable]:
        """An answer also proves that the state files belong to a running kubelet, not to an earlier boot."""
        socket, recorded = self._sources.socket, self._sources.recorded_answer
        if not exists(socket) and exists(recorded):
            return None, podresources.read_recorded(recorded)
        with reading(socket):
            status = socket.stat()
        return (status.st_ino, status.st_mtime_ns), podresources.ask_kubelet(socket)
