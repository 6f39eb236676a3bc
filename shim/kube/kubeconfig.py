"""Read kubeconfig files as kubectl does. They are never written.

The official client finds the user's token. Files are merged here, because it lets the last `current-context` win,
refuses an empty file and looks for a user's certificate beside the wrong file.
Certificates and keys are read here, because it would copy embedded ones to disk.
"""

import base64
import binascii
import json
import math
import time
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, urlsplit

import yaml

from shim.kube.connection import Access, choose_proxy, tls_context
from shim.kube.errors import one_line
from shim.kube.exec_plugin import run_plugin
from shim.model.errors import UserError
from shim.model.text import decode_text

Fields = dict[str, Any]
FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TOLD_TO_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_IN_HEADER_NAMES = "!#$&'*+^`|"
"""Beside letters, digits and `-._~`. All else is percent-encoded."""
EXEC_EXTENSION = "client.authentication.k8s.io/exec"


class Kubeconfig:
    def __init__(self, paths: Sequence[Path], context: str | None) -> None:
        self._paths = paths
        self._context = context
        self._first_read = True

    def read(self) -> Access:
        """Read the files afresh. The context stays the one first chosen, whatever kubectl switches to."""
        try:
            return self._read()
        except Exception as error:  # a file of the wrong shape can make the official client raise anything
            raise UserError(one_line(f"kubeconfig {':'.join(map(str, self._paths))}: {_cause(error)}")) from error
        finally:
            self._first_read = False

    def _read(self) -> Access:
        documents = {path: _parse(path) for path in self._paths}
        current = (document.get("current-context") for document in documents.values())
        self._context = self._context or next(filter(None, current), None)
        if not self._context:
            raise UserError("no current context is set")
        context = _find(documents, "context", self._context)
        cluster = _find(documents, "cluster", context["cluster"])
        user = _find(documents, "user", context["user"]) if context.get("user") else {}
        server = _server(cluster["server"])
        authority, verify = _pem(cluster, "certificate-authority"), cluster.get("insecure-skip-tls-verify") is not True
        if authority and not verify:
            raise UserError("a cluster cannot have both a certificate authority and insecure-skip-tls-verify")
        if urlsplit(server).scheme == "http":  # no secret is sent in the clear
            user = {key: user[key] for key in user.keys() & _IMPERSONATION}
        certificate, key = _pem(user, "client-certificate"), _pem(user, "client-key")
        authorization, expires = _load_token(user), None
        if "exec" in user and not (authorization or certificate):
            credential = run_plugin(user["exec"], _cluster_info(cluster, authority), may_prompt=self._first_read)
            authorization = credential.token.strip() and f"Bearer {credential.token.strip()}"
            certificate, key = credential.client_certificate_data.encode(), credential.client_key_data.encode()
            expires = credential.expiration_timestamp.timestamp() if credential.expiration_timestamp else math.inf
        return Access(
            server=server,
            namespace=str(context.get("namespace", "default")),
            tls=tls_context(authority, certificate, key, verify),
            headers=_headers(authorization, user),
            server_name=cluster.get("tls-server-name"),
            proxy=choose_proxy(server, cluster.get("proxy-url")),
            expires=expires,
        )


def _parse(path: Path) -> Fields:
    document = yaml.safe_load(decode_text(path.read_bytes())) or {}
    if not isinstance(document, dict):
        raise UserError("this is not a kubeconfig: it has no clusters, users or contexts")
    return document


def _find(documents: dict[Path, Fields], kind: str, name: str) -> Fields:
    for path, document in documents.items():
        for entry in document.get(f"{kind}s") or ():
            if str(entry["name"]) == str(name):
                fields = {key: value for key, value in (entry.get(kind) or {}).items() if value not in (None, "")}
                for key in fields.keys() & FILE_FIELDS:
                    fields[key] = str(path.absolute().parent / fields[key])
                if "/" in (command := fields.get("exec", {}).get("command", "")):
                    fields["exec"] = fields["exec"] | {"command": str(path.absolute().parent / command)}
                return fields
    raise UserError(f"there is no {kind} named {name!r}")


def _server(text: str) -> str:
    server = (text if "://" in text else f"https://{text}").strip().rstrip("/")
    url = urlsplit(server)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise UserError(f"the server {text!r} is not an http or https URL")
    return server


def _pem(fields: Fields, key: str) -> bytes:
    if f"{key}-data" in fields:
        return base64.b64decode(fields[f"{key}-data"])
    return Path(fields[key]).read_bytes() if key in fields else b""


def _load_token(user: Fields) -> str:
    if "auth-provider" in user:  # the official client would refresh it, and without verifying the issuer
        return f"Bearer {_id_token(user['auth-provider'])}"
    if not user.keys() & {"token", "tokenFile", "username"}:  # the import takes a tenth of a second
        return ""
    from kubernetes.config.kube_config import KubeConfigLoader

    ignored = {"exec", "token"} if "tokenFile" in user else {"exec"}
    config = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": {}}],
        "users": [{"name": "chosen", "user": {key: user[key] for key in user.keys() - ignored}}],
    }
    settings = SimpleNamespace(api_key={})
    loader: Any = KubeConfigLoader  # untyped
    loader(config, "chosen").load_and_set(settings)
    return str(settings.api_key.get("BearerToken", "")).strip()


def _id_token(provider: Fields) -> str:
    """A refresh token may be good for one use, so only kubectl, which saves the next one, may spend it."""
    if provider["name"] != "oidc":
        raise UserError(f"the auth-provider {provider['name']!r} is gone from kubectl too: use its credential plugin")
    token = str((provider.get("config") or {}).get("id-token") or "")
    try:
        valid = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] > time.time()
    except (IndexError, ValueError, KeyError, TypeError):
        valid = False
    if not valid:
        raise UserError("the OIDC id-token is missing or has expired: any kubectl request to the cluster renews it")
    return token


def _cluster_info(cluster: Fields, authority: bytes) -> Fields:
    info = {key: cluster[key] for key in _TOLD_TO_PLUGINS if key in cluster}
    if authority:
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions", ()):
        if extension["name"] == EXEC_EXTENSION:
            info["config"] = extension["extension"]
    return info


def _headers(authorization: str, user: Fields) -> tuple[tuple[str, str], ...]:
    headers = [
        ("Authorization", authorization),
        ("Impersonate-User", user.get("as")),
        ("Impersonate-Uid", user.get("as-uid")),
        *(("Impersonate-Group", group) for group in user.get("as-groups", ())),
        *(
            (f"Impersonate-Extra-{quote(key, _IN_HEADER_NAMES)}", each)
            for key, values in user.get("as-user-extra", {}).items()
            for each in values
        ),
    ]
    for name, value in headers:
        if value and not str(value).isprintable():
            raise UserError(f"the value for the {name} header holds a line break or a control character")
    return tuple((name, str(value)) for name, value in headers if value)


def _cause(error: Exception) -> str:
    match error:
        case yaml.MarkedYAMLError(problem=problem, problem_mark=mark) if mark:
            return f"line {mark.line + 1} is not valid YAML: {problem}"  # str(error) would quote a token
        case OSError(filename=name, strerror=problem) if name:
            return f"cannot read {name}: {problem}"
        case binascii.Error():
            return "a field whose name ends in -data is not valid base64"
        case KeyError():
            return f"an entry lacks its {error} field"
        case TypeError() | AttributeError():
            return f"an entry has the wrong shape ({error})"
    return str(error)
