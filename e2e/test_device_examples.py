"""The examples of docs/dra.md, with the real API server and claim controller."""

import pytest
import yaml

from e2e.support import wait_for
from e2e.support.command import shim
from e2e.support.scheduler import ALONE
from shim.sandbox.devices import API
from tests.cli.test_devices import EXAMPLES, EXPECTED


def test_the_examples_get_the_devices_that_a_dry_run_names(cluster, api, scheduler):
    if not api.serves(API):
        pytest.skip(f"the server lacks {API}")
    cluster.start_controller_manager(["resourceclaim-controller"])
    scheduler(*ALONE)

    def devices_of(name):
        (status,) = (body := api.get("Pod", name))["status"].get("resourceClaimStatuses") or body["spec"][
            "resourceClaims"
        ]
        allocation = api.get("ResourceClaim", status["resourceClaimName"])["status"]["allocation"]
        return [each["device"] for each in allocation["devices"]["results"]]

    for name in ("cluster.yaml", *EXPECTED):
        for each in yaml.safe_load_all((EXAMPLES / name).read_text()):
            api.create(each)
        pods = EXPECTED.get(name, {})
        wait_for(lambda pods=pods: api.placements().keys() >= pods.keys(), what=name)
        assert {pod: devices_of(pod) for pod in pods} == pods

    saved = shim("dump", f"--kubeconfig={cluster.kubeconfig}").stdout
    assert ('"ResourceClaimTemplate"' in saved, "TimeSlicing" in saved) == (True, False)
