"""A line on standard error that says what a long run is doing. A short run prints nothing."""

import sys
import threading
import time
from typing import Self

_SILENT_SECONDS = 2.0
_SECONDS_ON_A_TERMINAL, _SECONDS_IN_A_LOG = 0.25, 10.0
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    def __init__(self) -> None:
        self._text = "Reading the cluster"
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._report, name="progress", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def say(self, text: str) -> None:
        self._text = text

    def _report(self) -> None:
        began, live = time.monotonic(), sys.stderr.isatty()
        if self._done.wait(_SILENT_SECONDS if live else _SECONDS_IN_A_LOG):
            return
        while not self._done.is_set():
            line = f"{self._text} ({time.monotonic() - began:.0f} s)"
            print(_CLEAR_LINE + line if live else line + "\n", end="", file=sys.stderr, flush=True)
            self._done.wait(_SECONDS_ON_A_TERMINAL if live else _SECONDS_IN_A_LOG)
        if live:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
