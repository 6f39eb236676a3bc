"""`shim run` as a real process, seen only through its port and its log."""

import json
import sys
import urllib.error

from prometheus_client.parser import text_string_to_metric_families

from e2e.support.dockerfile import ALLOCATOR
from e2e.support.process import Process
from e2e.support.wipe import DIRECT
from shim.sandbox.process import free_port

ALONE = ("--no-leader-elect", "--sweep-seconds", 0)
"""No Lease to lose on a slow machine, and no sweep that would hide a missed waking."""
FOR_EVER = ("--lease-seconds", 3600, "--sweep-seconds", 0)
"""Within a test, only a release can end such a term."""


class Scheduler(Process):
    def __init__(self, kubeconfig, log, args=(), env=None, program=("-m", "shim")):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        command = [sys.executable, *program, "run", "--kubeconfig", kubeconfig, "--listen", address]
        super().__init__([*command, *map(str, args)], log, {"PYTHONUNBUFFERED": "1", **ALLOCATOR, **(env or {})})
        self.name = "shim run"

    def get(self, path):
        """The status and text of a reply; status 0 if there is none."""
        try:
            with DIRECT.open(self.url + path, timeout=10) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError as error:
            return 0, str(error)

    def ready(self):
        return self.get("/readyz")[0] == 200

    def leads(self):
        return self.metric("leader_election_master_status") == 1

    def discrepancies(self):
        """Where its totals differ from a recount from its pods."""
        status, text = self.get("/ws/v1/scheduler/healthcheck")
        assert status == 200, text
        return [check["DiagnosisMessage"] for check in json.loads(text)["HealthChecks"] if not check["Succeeded"]]

    def metrics(self):
        """Every sample, each with `name`, `labels` and `value`."""
        status, text = self.get("/metrics")
        assert status == 200, text
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def metric(self, name, /, **labels):
        """The sum of a metric's samples that carry these labels."""
        return sum(each.value for each in self.metrics() if each.name == name and labels.items() <= each.labels.items())
