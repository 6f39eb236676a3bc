"""The settings of the kubelet that is running: from `/configz` if it answers, and otherwise from its files."""

import logging
import time
from collections.abc import Callable

from shim.agent.config import KubeletConfig, UnknownSettingsError
from shim.agent.config_files import StaleMountError, config_was_replaced, read_config
from shim.agent.sources import SourceError, Sources
from shim.kube.retry import Backoff

log = logging.getLogger(__name__)

MAX_RETRY_SECONDS = 600


class Settings:
    """A kubelet reads its settings only when it starts. It ignores later edits, so the report must ignore them too."""

    def __init__(
        self,
        sources: Sources,
        ask_configz: Callable[[], KubeletConfig] | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._sources = sources
        self._ask_configz = ask_configz
        self._clock = clock
        self._has_answered = False
        self._failure = ""
        self.forget()

    def forget(self) -> None:
        """The kubelet has restarted."""
        self._answer: KubeletConfig | None = None
        self._at_start: KubeletConfig | None = None
        self._last_read: KubeletConfig | None = None
        self._backoff, self._next_try = Backoff(1, MAX_RETRY_SECONDS), float("-inf")

    def confirm(self) -> None:
        """The files that were last read agree with the kubelet's state, so they are what it started with."""
        self._at_start = self._at_start or self._last_read

    def read(self) -> KubeletConfig:
        if not self._answer and self._ask_configz and self._clock() >= self._next_try:
            self._ask(self._ask_configz)
        if self._answer:
            return self._answer
        if self._has_answered:  # it will again, and the files may tell less than it did
            raise SourceError(self._failure)
        try:
            return self._from_files()
        except UnknownSettingsError as error:
            causes = "; ".join(filter(None, (self._failure, str(error))))
            raise UnknownSettingsError(f"the kubelet's settings are unknown: {causes}") from error

    def _ask(self, ask_configz: Callable[[], KubeletConfig]) -> None:
        try:
            self._answer, self._has_answered, self._failure = ask_configz(), True, ""
            log.info("the kubelet's settings are from its /configz")
        except SourceError as error:
            if str(error) != self._failure:
                log.warning("%s", error)
            self._failure, self._next_try = str(error), self._clock() + self._backoff.delay()

    def _from_files(self) -> KubeletConfig:
        if not self._at_start and config_was_replaced(self._sources):
            raise StaleMountError(f"{self._sources.kubelet_config} was replaced on the node; start again to read it")
        config = read_config(self._sources)
        if self._at_start and config not in (self._at_start, self._last_read):
            log.warning("the kubelet's configuration was edited; the report follows when the kubelet restarts")
        self._last_read = config
        return self._at_start or config
