"""Wait for a cluster to reach a state, never for a length of time."""

import inspect
import time


def wait_for(condition, timeout=60, what=""):
    """Poll until `condition()` is true, and return its value."""
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still {value!r} after {timeout} s: {what or _describe(condition)}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.25)
    return value


def _describe(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
