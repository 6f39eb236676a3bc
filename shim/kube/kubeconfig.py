"""Read kubeconfig files as kubectl does.

The official client finds the user's token, and refreshes it for an auth-provider. Files are merged here, because
it lets the last `current-context` win, refuses an empty file and looks for a user's certificate beside the wrong file.
Certificates and keys are read here, because it would copy embedded ones to disk.
"""

import base64
import binascii
import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import certifi
import yaml

from shim.kube.connection import Access, choose_proxy, tls_context
from shim.kube.errors import one_line
from shim.kube.exec_plugin import run_plugin
from shim.kube.safe_edit import editing
from shim.model.errors import UserError
from shim.model.text import decode_text

log = logging.getLogger(__name__)

Fields = dict[str, Any]
FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TOLD_TO_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
EXEC_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True)
class _Entry:
    """A context, cluster or user, with the file that defines it."""

    name: str
    fields: Fields
    path: Path


class Kubeconfig:
    def __init__(self, paths: Sequence[Path], context: str | None) -> None:
        self._paths = paths
        self._context = context
        self._first_read = True
        self._unsaved: tuple[Fields, Fields] = ({}, {})
        """An auth-provider's settings in a file that could not be written, and the tokens refreshed since."""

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
        context = _find(documents, "context", self._context).fields
        cluster = _find(documents, "cluster", context["cluster"]).fields
        user = _find(documents, "user", context["user"]) if context.get("user") else _Entry("", {}, Path())
        server = _server(cluster["server"])
        authority = _pem(cluster, "certificate-authority")
        certificate, key = _pem(user.fields, "client-certificate"), _pem(user.fields, "client-key")
        authorization, expires = self._authorization(user), None
        if "auth-provider" in user.fields and not authorization:
            raise UserError(f"the auth-provider {user.fields['auth-provider']['name']!r} gave no token")
        if "exec" in user.fields and not (authorization or certificate):
            credential = run_plugin(user.fields["exec"], _cluster_info(cluster, authority), may_prompt=self._first_read)
            authorization = credential.token.strip() and f"Bearer {credential.token.strip()}"
            certificate, key = credential.client_certificate_data.encode(), credential.client_key_data.encode()
            expires = credential.expiration_timestamp.timestamp() if credential.expiration_timestamp else math.inf
        return Access(
            server=server,
            namespace=str(context.get("namespace", "default")),
            tls=tls_context(authority, certificate, key, verify=not cluster.get("insecure-skip-tls-verify")),
            headers=_headers(authorization, user.fields),
            server_name=cluster.get("tls-server-name"),
            proxy=choose_proxy(server, cluster.get("proxy-url")),
            expires=expires,
        )

    def _authorization(self, user: _Entry) -> str:
        """The Authorization header. Refreshed tokens are saved, because a refresh token may be good for one use."""
        provider = user.fields.get("auth-provider")
        if not provider:
            return _load_token(user.fields)
        stored = provider.get("config") or {}
        unsaved = self._unsaved[1] if self._unsaved[0] == stored else {}
        # Given no authority, the official client would not verify the issuer that tells it where to send the secrets.
        before = (
            {"idp-certificate-authority": os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where()} | stored | unsaved
        )
        after = dict(before)
        authorization = _load_token(user.fields | {"auth-provider": provider | {"config": after}})
        if tokens := {key: value for key, value in after.items() if value != before.get(key)}:
            try:
                _save_tokens(user, unsaved | tokens)
            except OSError as error:
                log.warning("Cannot save the refreshed token in %s: %s", user.path, error)
                self._unsaved = stored, unsaved | tokens
        return authorization


def _parse(path: Path) -> Fields:
    document = yaml.safe_load(decode_text(path.read_bytes())) or {}
    if not isinstance(document, dict):
        raise UserError("this is not a kubeconfig: it has no clusters, users or contexts")
    return document


def _find(documents: dict[Path, Fields], kind: str, name: str) -> _Entry:
    for path, document in documents.items():
        for entry in document.get(f"{kind}s") or ():
            if str(entry["name"]) == str(name):
                fields = {key: value for key, value in (entry.get(kind) or {}).items() if value not in (None, "")}
                for key in fields.keys() & FILE_FIELDS:
                    fields[key] = str(path.absolute().parent / fields[key])
                if "/" in (command := fields.get("exec", {}).get("command", "")):
                    fields["exec"] = fields["exec"] | {"command": str(path.absolute().parent / command)}
                return _Entry(name, fields, path)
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


def _save_tokens(user: _Entry, tokens: Fields) -> None:
    """Read the file again under the lock, so that what kubectl wrote during the refresh is kept."""
    with editing(user.path) as file:
        document = _parse(user.path)
        entry = next(each for each in document["users"] if str(each["name"]) == str(user.name))
        provider = entry["user"]["auth-provider"]
        provider["config"] = (provider.get("config") or {}) | tokens
        yaml.safe_dump(document, file, encoding="utf-8", sort_keys=False)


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
            (f"Impersonate-Extra-{key}", each)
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
