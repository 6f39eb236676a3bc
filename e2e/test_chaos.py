"""Seeded faults lose nothing. `CHAOS_SEEDS` says how many seeds run."""

import os

import pytest

from e2e.support import wait_for
from e2e.support.chaos import Storm, breaches, surroundings, unfinished
from e2e.support.proxy import FaultProxy
from shim.sandbox.devices import API


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_SEEDS", 2))))
def test_after_faults_all_that_fits_is_bound_and_no_limit_is_broken(api, cluster, kubelet, scheduler, seed):
    def settled():
        storm.revive()
        assert not breaches(api)
        return not unfinished(api)

    api.create_many(surroundings(api))
    if api.serves(API):
        cluster.start_controller_manager(["resourceclaim-controller"])
    with FaultProxy(cluster, seed) as proxy:
        storm = Storm(api, proxy, scheduler, seed)
        storm.blow()
        try:
            wait_for(settled, timeout=120)
        finally:
            print(*unfinished(api), sep="\n")
        assert not breaches(api)
    assert len({request.fault for request in proxy.requests}) > 4
