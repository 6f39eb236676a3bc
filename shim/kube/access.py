"""All that it takes to talk to one API server at one moment, whichever source it came from."""

import math
import ssl
import tempfile
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from shim.model.errors import UserError


@dataclass(frozen=True, slots=True)
class Access:
    server: str
    namespace: str
    tls: ssl.SSLContext
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    expires: float | None = None
    """When a plugin's credential ends, on the wall clock. None for files, which may be replaced at any time."""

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
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError) as error:
        raise UserError("the certificate authority is not a PEM certificate") from error
    if certificate:
        with tempfile.TemporaryDirectory() as folder:  # ssl reads a key only from a file
            pair = Path(folder, "client.pem")
            pair.write_bytes(certificate + b"\n" + key)
            try:
                context.load_cert_chain(pair, password="")
            except ssl.SSLError as error:
                raise UserError("the client certificate and key are not a matching, unencrypted PEM pair") from error
    return context


def choose_proxy(server: str, configured: str | None = None) -> str | None:
    """A kubeconfig's `proxy-url`, else the environment's proxy by Go's rules."""
    url, variables = urlsplit(server), getproxies_environment()
    proxy = configured
    if not proxy and not is_loopback(server):
        port = url.port or (443 if url.scheme == "https" else 80)
        exceptions = variables.get("no", "").lower().replace(",", " ").split()
        if not any(_covers(entry, url.hostname or "", port) for entry in exceptions):
            proxy = variables.get(url.scheme)
    if not proxy:
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise UserError(f"a {scheme} proxy is not supported: use an http or https proxy")
    return proxy


def is_loopback(server: str) -> bool:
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
