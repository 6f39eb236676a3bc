"""`shim demo --empty`: idle GPU nodes, with Kubernetes' own controllers and kubectl, for the tutorial."""

import os
import shlex
import sysconfig

from shim.demo.running import start_scheduler, stay_up
from shim.demo.tour import Show, announce
from shim.offline.display.page import STRONG, Page, styled
from shim.sandbox.binaries import binary
from shim.sandbox.cluster import Sandbox
from shim.sandbox.objects import GPU, node

_NODES, _GPUS = 4, 4
_CONTROLLERS = "job,deployment,replicaset,statefulset,garbagecollector,namespace,disruption"


def run_empty(show: Show) -> None:
    kubectl, _ = binary("kubectl"), binary("kube-controller-manager")
    announce(show)
    with Sandbox() as sandbox:
        for number in range(1, _NODES + 1):
            sandbox.api.create(node(f"gpu-{number}", 32, "256Gi", resources={GPU: _GPUS}))
        sandbox.start_controller_manager(_CONTROLLERS)
        _, dashboard = start_scheduler(sandbox)
        programs = os.pathsep.join((str(kubectl.parent), sysconfig.get_path("scripts")))
        page = Page()
        page.line(styled(f"{_NODES} nodes with {_GPUS} GPUs each stay up until Ctrl-C.", STRONG))
        page.line(f"The dashboard is at {dashboard} and this gives another terminal kubectl, shim and the cluster:")
        page.gap()
        kubeconfig = shlex.quote(str(sandbox.kubeconfig))
        page.verbatim(f'  export KUBECONFIG={kubeconfig} PATH={shlex.quote(programs)}:"$PATH"')
        show(page)
        stay_up(sandbox)
