"""TLS contexts from material in memory."""

import os
import ssl
import tempfile

import trustme

from shim.kube.connection import load_key_pair, tls_context


def test_a_python_without_memfd_create_loads_keys_with_no_writable_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    if os.uname().sysname == "Linux":
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    ca = trustme.CA()
    assert len(tls_context(ca.cert_pem.bytes()).get_ca_certs()) == 1
    load_key_pair(
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ca.issue_cert("a.test").private_key_and_cert_chain_pem.bytes()
    )
