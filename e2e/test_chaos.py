"""Seeded faults lose nothing. `CHAOS_SEEDS` says how many seeds run."""

import os

import pytest

from e2e.support import wait_for
from e2e.support.chaos import Storm
from e2e.support.chaos_workload import Workload
from e2e.support.history import History
from e2e.support.proxy import FaultProxy


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_SEEDS", 2))))
def test_after_faults_all_that_fits_is_bound_and_no_limit_is_broken(api, cluster, kubelet, scheduler, seed):
    def settled():
        storm.revive()
        storm.make_way()
        return not workload.unfinished(history.now)

    workload = Workload(api)
    with History(api, workload.kinds) as history, FaultProxy(cluster, seed) as proxy:
        api.create_many(workload.surroundings())
        cluster.start_controller_manager(workload.controllers, "--pvclaimbinder-sync-period=2s")
        storm = Storm(api, proxy, scheduler, workload, history.now, seed)
        storm.blow()
        try:
            wait_for(settled, timeout=120)
        finally:
            print(*workload.unfinished(api), sep="\n")
            for pod, moment in history.after_each_bind():
                assert not workload.breaches(moment), f"after the bind of {pod['metadata']['name']}"
    assert len({request.fault for request in proxy.requests}) > 4
