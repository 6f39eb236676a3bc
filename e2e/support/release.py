"""A Helm release in a sandbox of its own, whose workloads run as local processes.

The API server keeps an audit log, and reaches Services through a tunnel that ends on loopback.
"""

import asyncio
import contextlib
import itertools
import json
import re
import sys
import tempfile
import threading
from pathlib import Path

from e2e.support import wait_for
from e2e.support.cluster import Sandbox
from e2e.support.wipe import DIRECT
from shim.sandbox.devices import API as DRA
from shim.sandbox.process import free_port
from tests.chart.rendering import CHART, IMAGE, by_name, grants, helm


class ServiceNetwork:
    """Stands in for kube-proxy, as the API server's egress proxy."""

    def __init__(self, socket):
        self.routes = {}
        """The local port behind each "cluster IP:port"."""
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_unix_server(self._tunnel, socket))
        self._thread = threading.Thread(target=self._loop.run_forever, name="services", daemon=True)
        self._thread.start()

    def close(self):
        async def finish():
            self._server.close()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(finish(), self._loop).result(60)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _tunnel(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, KeyError):
            address = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
            pod_reader, pod_writer = await asyncio.open_connection("127.0.0.1", self.routes[address])
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_copy(reader, pod_writer), _copy(pod_reader, writer))


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)


class Site(Sandbox):
    def __init__(self):
        self._files = tempfile.TemporaryDirectory()  # short, for the socket's sake
        folder = Path(self._files.name)
        self._audit_log, self.network = folder / "audit.log", ServiceNetwork(folder / "egress")
        rules = [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]
        audit = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(folder / "egress")}}}
        egress = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
        egress["egressSelections"] = [{"name": "cluster", "connection": connection}]
        flags = [f"--audit-log-path={self._audit_log}"]
        for flag, content in (("audit-policy-file", audit), ("egress-selector-config-file", egress)):
            (folder / flag).write_text(json.dumps(content))
            flags.append(f"--{flag}={folder / flag}")
        super().__init__(flags)

    def __exit__(self, *_):
        super().__exit__()
        self.network.close()
        self._files.cleanup()

    def requests_of(self, user):
        whole_lines = self._audit_log.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, whole_lines) if event["user"]["username"] == user]

    def unused(self, user, *roles):
        """What the roles allow, and the user has never done."""
        used = set()
        for event in self.requests_of(user):
            if (target := event.get("objectRef")) and event["responseStatus"]["code"] < 400:
                resource = "/".join(filter(None, (target["resource"], target.get("subresource"))))
                used |= {(target.get("apiGroup", ""), resource, event["verb"], n) for n in ("", target.get("name"))}
        used.add(("", "nodes/configz", "get", ""))  # a kubelet serves it, so this log cannot show it
        unserved = {"scheduling.k8s.io", "scheduling.volcano.sh"}  # this API server has no PodGroups of theirs
        idle = set().union(*map(grants, roles)) - used
        # From 1.36 the API server checks the first within a write of a claim's status. The second is alpha in 1.34.
        idle = {each for each in idle if each[1] not in ("resourceclaims/binding", "devicetaintrules")}
        idle = {each for each in idle if each[0] != "resource.k8s.io" or self.api.serves(DRA)}
        return {each for each in idle if not (each[0] in unserved and each[1].startswith("podgroups"))}

    def wait_until_all_used(self, user, *roles):
        with contextlib.suppress(AssertionError):  # a request is logged after its reply
            wait_for(lambda: not self.unused(user, *roles))
        assert not (idle := self.unused(user, *roles)), f"{user} has no use for {sorted(idle)}"

    def forbidden(self, user):
        """Dry runs are left out: with them, tests try what must be refused."""
        events = [each for each in self.requests_of(user) if "dryRun=" not in each["requestURI"]]
        return [f"{each['verb']} {each['requestURI']}" for each in events if each["responseStatus"]["code"] == 403]


class Release:
    def __init__(self, site, name, namespace):
        self.site, self.name, self.namespace = site, name, namespace
        self._serial = itertools.count()

    def helm(self, command, *args, values=None):
        place = f"--namespace={self.namespace}"
        return helm(*command.split(), self.name, *args, place, values=values, kubeconfig=self.site.kubeconfig)

    def apply(self, command, **values):
        return self.helm(command, CHART, values=IMAGE | values)

    def objects(self):
        return by_name(self.helm("get manifest"))

    def user(self, account):
        return f"system:serviceaccount:{self.namespace}:{account}"

    def pod_of(self, kind, name, node):
        """What the workload's controller would create."""
        template = self.site.api.get(kind, name, self.namespace)["spec"]["template"]
        metadata = template["metadata"] | {"name": f"{name}-{next(self._serial)}", "namespace": self.namespace}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"] | {"nodeName": node}}

    def start(self, kind, name, node, *more_args):
        return Replica(self.site, self.site.api.create(self.pod_of(kind, name, node)), more_args)


class Replica:
    """A pod's command, with its environment and its own token. Only the addresses that it listens on differ."""

    def __init__(self, site, pod, more_args):
        self.site, self.pod, self.name = site, pod, pod["metadata"]["name"]
        (self._container,), namespace = pod["spec"]["containers"], pod["metadata"]["namespace"]
        local = {each["containerPort"]: free_port() for each in self._container["ports"]}
        self._ports = {each["name"]: local[each["containerPort"]] for each in self._container["ports"]}
        args = [
            re.sub(r"0\.0\.0\.0:(\d+)", lambda match: f"127.0.0.1:{local[int(match[1])]}", arg)
            for arg in self._container["args"]
        ]
        token = site.service_account_token(pod["spec"]["serviceAccountName"], namespace, self.name)
        env = {"KUBECONFIG": str(site.write_kubeconfig(token=token, namespace=namespace))}
        for variable in self._container.get("env", ()):
            section, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
            env[variable["name"]] = "127.0.0.1" if field == "hostIP" else pod[section][field]
        self.token, self.process = token, site.spawn([sys.executable, "-m", "shim", *args, *more_args], env)

    def get(self, path, port="http"):
        with DIRECT.open(f"http://127.0.0.1:{self._ports[port]}{path}", timeout=30) as reply:
            return reply.read().decode()

    def wait_until_ready(self):
        """It passes its probes, and from then on the Services that select it lead to it."""
        self.process.wait_until(self._passes_probes)
        for service in self.site.api.list("Service", self.pod["metadata"]["namespace"]):
            spec = service["spec"]
            if spec["selector"].items() <= self.pod["metadata"]["labels"].items():
                for port in spec["ports"]:
                    self.site.network.routes[f"{spec['clusterIP']}:{port['port']}"] = self._ports[port["targetPort"]]
        return self

    def _passes_probes(self):
        probes = [self._container[kind]["httpGet"] for kind in ("startupProbe", "livenessProbe", "readinessProbe")]
        try:
            return all(self.get(probe["path"], probe["port"]) for probe in probes)
        except OSError:
            return False
