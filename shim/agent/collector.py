"""Reads every source of one node, and reads again while the kubelet is still writing them."""

import time
from collections.abc import Callable

from shim.agent import podresources, sysfs
from shim.agent.assemble import Document, Inputs, assemble
from shim.agent.checkpoints import read_states
from shim.agent.config import KubeletConfig, UnknownSettingsError
from shim.agent.settings import Settings
from shim.agent.sources import SourceError, Sources, exists, read_text, reading
from shim.model.report import UNKNOWN

SETTLE_SECONDS = 0.1
SETTLE_READS = 5

KubeletRun = tuple[int, int]
"""Identifies one run of the kubelet: the inode and mtime of its socket, which it recreates at each start."""


class Collector:
    def __init__(self, sources: Sources, settings: Settings, sleep: Callable[[float], None] = time.sleep) -> None:
        self._sources = sources
        self._settings = settings
        self._sleep = sleep
        self._run: KubeletRun | None = None
        self._machine: sysfs.Machine | None = None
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
        run, allocatable = self._ask_kubelet()
        if run is None or run != self._run:
            self._run, self._machine = run, None
            self._settings.forget()
        machine = self._machine
        if machine is None or machine.online != sysfs.read_online(sources.system):
            machine = sysfs.read_machine(sources.system)
        try:
            config, problem = self._settings.read(), ""
        except UnknownSettingsError as error:
            config, problem = None, str(error)
        cpus, memory, devices = read_states(sources, config or KubeletConfig(), allocatable)
        config = config or KubeletConfig(
            topologyManagerPolicy=UNKNOWN,
            topologyManagerScope=UNKNOWN,
            cpuManagerPolicy=cpus.policy_name,
            memoryManagerPolicy=memory.policy_name,
        )
        boot_id = read_text(sources.boot_id) if exists(sources.boot_id) else ""
        document = assemble(Inputs(boot_id, machine, config, allocatable, cpus, memory, devices))
        self._machine = machine
        self._settings.confirm()
        return document | ({"problem": problem} if problem else {})

    def _ask_kubelet(self) -> tuple[KubeletRun | None, podresources.Allocatable]:
        """An answer also proves that the state files belong to a running kubelet, not to an earlier boot."""
        socket, recorded = self._sources.socket, self._sources.recorded_answer
        if not exists(socket) and exists(recorded):
            return None, podresources.read_recorded(recorded)
        with reading(socket):
            status = socket.stat()
        return (status.st_ino, status.st_mtime_ns), podresources.ask_kubelet(socket)
