"""An OIDC id-token is used as it is. Renewing it is left to kubectl."""

import base64
import json
import time

import pytest

from shim.kube.credentials import find_credentials
from shim.model.errors import UserError


def jwt(expires):
    return "e30." + base64.urlsafe_b64encode(json.dumps({"exp": expires}).encode()).decode().rstrip("=") + ".c2ln"


FRESH = jwt(int(time.time()) + 86400)


def user(**settings):
    return {"auth-provider": {"name": "oidc", "config": {key.replace("_", "-"): settings[key] for key in settings}}}


def test_a_valid_token_needs_no_other_setting(kubeconfig):
    assert find_credentials(kubeconfig(user=user(id_token=FRESH)))().headers == (("Authorization", f"Bearer {FRESH}"),)


@pytest.mark.parametrize("token", [jwt(1), jwt("soon"), "a.b.c", "opaque", None])
async def test_any_other_contacts_nobody_writes_nothing_and_works_once_renewed(kubeconfig, server, token):
    issuer = {"idp_issuer_url": server.url, "client_id": "shim", "client_secret": "s3cret", "refresh_token": "once"}
    path = kubeconfig(user=user(id_token=token, **issuer))
    before, read = path.read_bytes(), find_credentials(path)
    with pytest.raises(UserError, match="missing or has expired: any kubectl request"):
        read()
    assert (path.read_bytes(), list(path.parent.iterdir()), server.pending.empty()) == (before, [path], True)
    kubeconfig(user=user(id_token=FRESH, **issuer))
    assert read().headers == (("Authorization", f"Bearer {FRESH}"),)
