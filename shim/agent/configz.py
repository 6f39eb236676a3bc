"""The kubelet's `/configz`: the settings in force, with its flags and drop-ins already merged."""

import json
import ssl
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

import urllib3

from shim.agent.config import POD_LEVEL_MANAGERS, KubeletConfig, validated
from shim.agent.node import CallError
from shim.agent.sources import MAX_FILE_BYTES, SourceError
from shim.kube.connection import Access, tls_context
from shim.model.errors import UserError

TIMEOUT_SECONDS = 3


class _UnverifiedError(SourceError):
    """The kubelet's certificate is not from the cluster's authority. Nothing has been sent."""


def configz_url(kubelet_url: str) -> str:
    """An IPv6 address may lack its brackets if a port follows, because the downward API gives it so."""
    scheme, _, address = kubelet_url.removesuffix("/configz").rstrip("/").partition("://")
    if address.count(":") > 1 and "[" not in address:
        host, _, port = address.rpartition(":")
        address = f"[{host}]:{port}"
    try:
        url = urlsplit(f"{scheme}://{address}/configz")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and url.username is None:
            return url.geturl()
    except ValueError:
        pass
    raise UserError("--kubelet-url must look like https://HOST:10250")


class Configz:
    """The agent's own credentials go only to a kubelet whose certificate the cluster's authority has signed.

    Many kubelets sign their own. Those get `reader_token`, which is short-lived and good for nothing but `/configz`.
    """

    def __init__(self, url: str, access: Callable[[], Access], reader_token: Callable[[], str] | None = None) -> None:
        self._url = configz_url(url)
        self._access = access
        self._reader_token = reader_token

    def read(self) -> KubeletConfig:
        try:
            settings = json.loads(self._fetch())["kubeletconfig"]
            # The kubelet fills in its defaults. Without this check, any other answer would read as "all is off".
            if not any(field.alias in settings for field in KubeletConfig.model_fields.values()):
                raise KeyError
            gates = dict(settings.get("featureGates") or {})
            if not (gates.get("AllAlpha") or gates.get("AllBeta")):  # no flag is hidden here, so it has its default
                gates.setdefault(POD_LEVEL_MANAGERS, False)
            return validated({**settings, "featureGates": gates}, self._url)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise SourceError(f"{self._url} did not answer with a kubelet's configuration") from error

    def _fetch(self) -> bytes:
        if self._url.startswith("http:"):
            return self._get(None, ())
        try:
            return self._get_verified()
        except _UnverifiedError:
            if not self._reader_token:
                raise
        try:
            token = self._reader_token()
        except CallError as error:
            raise SourceError(f"no token for {self._url}: {error}") from error
        return self._get(tls_context(b"", verify=False), [("Authorization", f"Bearer {token}")])

    def _get_verified(self) -> bytes:
        try:
            access = self._access()
        except UserError as error:
            raise SourceError(f"no credentials for {self._url}: {error}") from error
        if access.tls.verify_mode == ssl.CERT_NONE:
            raise _UnverifiedError(f"cannot verify {self._url}: the kubeconfig names no authority")
        return self._get(access.tls, access.headers)

    def _get(self, tls: ssl.SSLContext | None, headers: Iterable[tuple[str, str]]) -> bytes:
        """No proxy, and no redirect: the kubelet is on this node."""
        verification = {"ssl_context": tls, "cert_reqs": tls.verify_mode} if tls else {}
        try:
            with urllib3.PoolManager(1, None, retries=False, timeout=TIMEOUT_SECONDS, **verification) as pool:
                sent = urllib3.HTTPHeaderDict(list(headers))
                with pool.request("GET", self._url, headers=sent, redirect=False, preload_content=False) as reply:
                    status, body = reply.status, reply.read(MAX_FILE_BYTES)
        except urllib3.exceptions.SSLError as error:
            raise _UnverifiedError(f"cannot verify {self._url}: {error}") from error
        except urllib3.exceptions.HTTPError as error:
            raise SourceError(f"no answer from {self._url}: {error.__cause__ or type(error).__name__}") from error
        if status != 200:
            advice = " (it takes get on nodes/configz, and a kubelet of 1.33 or later)" if status == 403 else ""
            raise SourceError(f"{self._url} answered {status}{advice}")
        return body
