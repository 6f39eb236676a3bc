from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.x509 import verification

from shim.webhook.authority import Authority

NOW = datetime(2030, 1, 1, tzinfo=UTC)
LATER = NOW + timedelta(days=3300)
SERVICE = "hook.shim-system.svc"


def verify(served, bundle, name, at):
    """Raises unless a client with this bundle would accept the certificate."""
    builder = verification.PolicyBuilder().store(verification.Store(x509.load_pem_x509_certificates(bundle))).time(at)
    builder.build_server_verifier(name).verify(x509.load_pem_x509_certificate(served), [])


def test_a_replica_that_loads_the_authority_is_trusted_under_each_of_its_hosts_and_no_other():
    first = Authority.create(NOW)
    served = Authority.load(first.bundle, first.key).issue([SERVICE, "127.0.0.1"], NOW)
    verify(served, first.bundle, x509.DNSName(SERVICE), NOW - timedelta(hours=1))
    verify(served, first.bundle, x509.IPAddress(ip_address("127.0.0.1")), LATER)
    with pytest.raises(verification.VerificationError):
        verify(served, first.bundle, x509.DNSName("other.svc"), NOW)


def test_a_renewal_trusts_the_replicas_that_have_not_yet_followed():
    old = Authority.create(NOW)
    new = Authority.create(LATER, previous=old)
    assert (old.is_due(NOW), old.is_due(LATER), new.is_due(LATER)) == (False, True, False)
    for served in old.issue([SERVICE], NOW), new.issue([SERVICE], LATER):
        verify(served, new.bundle, x509.DNSName(SERVICE), LATER)


def test_a_secret_that_holds_no_authority():
    one, other = Authority.create(NOW), Authority.create(NOW)
    assert [Authority.load(*pair) for pair in ((b"", b""), (one.bundle, b"x"), (one.bundle, other.key))] == [None] * 3
