"""The connection settings for one API server: its address, TLS context, authentication headers and proxy."""

import math
import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from shim.model.errors import UserError

SOCKS = "socks5h"
"""SOCKS5 where the proxy resolves names, which is how Go reads `socks5` too."""


@dataclass(frozen=True, slots=True)
class Access:
    server: str
    namespace: str
    tls: ssl.SSLContext
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    expires: float | None = None
    """When an exec plugin's credential expires, in Unix time. None for one from a file, which is reread instead."""

    def expired(self, now: float) -> bool:
        return now >= (math.inf if self.expires is None else self.expires)


@lru_cache(maxsize=4)  # connections are pooled by context, so the same material must give the same one
def tls_context(authority: bytes, certificate: bytes = b"", key: bytes = b"", verify: bool = True) -> ssl.SSLContext:
    # Not create_default_context: since Python 3.13 it refuses the authorities of many older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif authority:
            with _as_file(authority) as path:
                context.load_verify_locations(path)
        else:
            context.load_default_certs()
    except ssl.SSLError as error:
        raise UserError("the certificate authority is not a PEM certificate") from error
    if certificate:
        try:
            load_key_pair(context, certificate + b"\n" + key)
        except ssl.SSLError as error:
            raise UserError("the client certificate and key are not a matching, unencrypted PEM pair") from error
    return context


def load_key_pair(context: ssl.SSLContext, pem: bytes) -> None:
    """Load a certificate and its private key from memory. New connections use them at once."""
    with _as_file(pem) as path:
        context.load_cert_chain(path, password="")  # with no password, OpenSSL would prompt for one


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """ssl reads keys only from files. On Linux this one stays in memory, because our containers are read-only."""
    if sys.platform == "linux":
        with _file_in_memory() as memory:
            memory.write(data)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "pem")).write_bytes(data)
            yield str(path)


def _file_in_memory() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # conda's builds of Python lack it
        return os.fdopen(os.memfd_create("pem"), "wb", buffering=0)
    return tempfile.TemporaryFile(buffering=0, dir="/dev/shm")


def choose_proxy(server: str, configured: str | None = None) -> str | None:
    """A kubeconfig's `proxy-url`, else the environment's proxy by Go's rules."""
    url, variables = urlsplit(server), getproxies_environment()
    proxy = configured
    if not proxy and not _is_loopback(server):
        port = url.port or (443 if url.scheme == "https" else 80)
        exceptions = variables.get("no", "").lower().replace(",", " ").split()
        if not any(_covers(entry, url.hostname or "", port) for entry in exceptions):
            proxy = variables.get(url.scheme)
    if not proxy:
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https", "socks5", SOCKS):
        raise UserError(f"a {scheme} proxy is not supported: use an http, https or socks5 proxy")
    return SOCKS + proxy[len(scheme) :] if scheme == "socks5" else proxy


def _is_loopback(server: str) -> bool:
    host = urlsplit(server).hostname or ""
    return host == "localhost" or _within(host, "127.0.0.0/8") or _within(host, "::1")


def _covers(entry: str, host: str, port: int) -> bool:
    name = entry.removesuffix(f":{port}").removeprefix("*")
    return entry == "*" or host == name or host.endswith("." + name.removeprefix(".")) or _within(host, name)


def _within(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False
