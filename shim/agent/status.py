"""The agent's probes and metrics, and a log line when a problem starts or ends."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from shim.model.errors import UserError
from shim.model.text import printable

log = logging.getLogger(__name__)

STUCK_SECONDS = 60

Step = Literal["read", "patch", "watch"]
_STEPS: tuple[Step, ...] = ("read", "patch", "watch")
_STARTING = "starting"


class Status:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last_round = clock()
        self._problems = dict.fromkeys(_STEPS, "") | {"read": _STARTING, "patch": _STARTING}
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.patches = Counter("shim_agent_patches", "Patches that the API server took.", registry=registry)
        self.report_bytes = Gauge("shim_agent_report_bytes", "Size of the latest report.", registry=registry)
        self._errors = Counter("shim_agent_errors", "Failed attempts.", ["step"], registry=registry)
        for step in _STEPS:
            self._errors.labels(step)
        ready = Gauge("shim_agent_ready", "1 while /readyz succeeds.", registry=registry)
        ready.set_function(lambda: not self.problems())

    def begin_round(self) -> None:
        self._last_round = self._clock()

    def failed(self, step: Step, error: Exception) -> None:
        self._errors.labels(step).inc()
        message = printable(str(error))
        if message != self._problems[step]:
            log.warning("%s", message)
        self._problems[step] = message

    def succeeded(self, step: Step) -> None:
        if self._problems[step] not in ("", _STARTING):
            log.info("%s works again", step)
        self._problems[step] = ""

    def stuck(self) -> list[str]:
        idle = self._clock() - self._last_round
        return [f"no progress for {idle:.0f} s"] if idle > STUCK_SECONDS else []

    def problems(self) -> list[str]:
        problems = [problem for problem in self._problems.values() if problem]
        return self.stuck() + ([problem for problem in problems if problem != _STARTING] or problems[:1])


def serve(status: Status, host: str, port: int) -> None:
    """Answer in a thread until the process ends."""
    probes = {"/healthz": status.stuck, "/readyz": status.problems}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, generate_latest(status.registry), CONTENT_TYPE_LATEST)
            elif path not in probes:
                self._answer(HTTPStatus.NOT_FOUND, b"not found\n")
            elif problems := probes[path]():
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, "\n".join([*problems, ""]).encode())
            else:
                self._answer(HTTPStatus.OK, b"ok\n")

        def _answer(self, code: HTTPStatus, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
            self.send_response(code)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes would fill the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    log.info("listening on %s port %d", host, server.server_address[1])
