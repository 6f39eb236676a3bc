"""A line on standard error that says what a long run is doing. A short run prints nothing."""

import sys
import threading
import time
from typing import Self

from shim.kube.exec_plugin import PROMPTING

_SILENT_SECONDS = 2.0
_SECONDS_ON_A_TERMINAL, _SECONDS_IN_A_LOG = 0.25, 10.0
_BAR = 20
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    def __init__(self) -> None:
        self._text = ""
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._show if sys.stderr.isatty() else self._log, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def say(self, text: str) -> None:
        self._text = text

    def bar(self, title: str, done: float) -> None:
        self._text = f"{title} [{'#' * int(done * _BAR):{_BAR}.{_BAR}}] {min(done, 1):.0%}"

    def _show(self) -> None:
        began = time.monotonic()
        if self._done.wait(_SILENT_SECONDS):
            return
        while not self._done.wait(_SECONDS_ON_A_TERMINAL):
            if not PROMPTING.is_set():
                _write(f"{_CLEAR_LINE}{self._text or 'Reading'} ({time.monotonic() - began:.0f} s)")
        _write(_CLEAR_LINE)

    def _log(self) -> None:
        """A log keeps every line, so write one only for work that has lasted a whole interval."""
        earlier = ""
        while not self._done.wait(_SECONDS_IN_A_LOG):
            if earlier:
                _write(f"{self._text}\n")
            earlier = self._text


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
