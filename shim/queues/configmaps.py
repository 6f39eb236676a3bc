"""YuniKorn's ConfigMaps as settings: later maps win key by key, and a bad value leaves its default, with a warning."""

import base64
import gzip
import io
import zlib
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from shim.model.errors import UserError
from shim.model.text import decode_text, printable
from shim.queues import go_syntax
from shim.queues.go_syntax import Regex
from shim.queues.reading.document import MAX_BYTES
from shim.queues.reading.findings import MAX_FINDINGS, likely_meant, quoted

CONFIG_MAPS = ("yunikorn-defaults", "yunikorn-configs")

_FILTERING = "admissionController.filtering."
_ACCESS = "admissionController.accessControl."
_READ_PREFIXES = ("service.", _FILTERING, _ACCESS)
# These tune YuniKorn's own machinery. Its chart writes some of them, so a warning would only be noise.
_WITHOUT_EFFECT = {
    "service.schedulingInterval",
    "service.eventChannelCapacity",
    "service.dispatchTimeout",
    "service.operatorPlugins",
    "service.nodeInstanceTypeNodeLabelKey",
}


def _regexes(text: str) -> tuple[Regex, ...]:
    return tuple(go_syntax.regex(part.strip()) for part in text.split(",") if part.strip())


Flag = Annotated[bool, PlainValidator(go_syntax.boolean)]
Seconds = Annotated[float, PlainValidator(go_syntax.positive_duration)]
UnixId = Annotated[int | None, PlainValidator(lambda text: go_syntax.integer(text, 0, 2**31 - 1))]
Regexes = Annotated[tuple[Regex, ...], PlainValidator(_regexes)]


class ConfigMapError(UserError):
    """A compressed value cannot be read. Defaults would be a guess, so whatever is in force should stay."""

    def __init__(self, index: int, key: str, reason: str) -> None:
        super().__init__(printable(f"binaryData key {quoted(key)}: {reason}"))
        self.index, self.key = index, key


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    policy_group: str = Field("queues", alias="service.policyGroup")
    cluster_id: str = Field("mycluster", alias="service.clusterId")
    volume_bind_timeout: Seconds = Field(600.0, alias="service.volumeBindTimeout")
    disable_gang_scheduling: Flag = Field(False, alias="service.disableGangScheduling")
    hot_refresh: Flag = Field(True, alias="service.enableConfigHotRefresh")
    placeholder_image: str | None = Field(None, alias="service.placeholderImage")
    placeholder_user: UnixId = Field(None, alias="service.placeholderRunAsUser")
    placeholder_group: UnixId = Field(None, alias="service.placeholderRunAsGroup")
    placeholder_fs_group: UnixId = Field(None, alias="service.placeholderFsGroup")

    generate_unique_app_id: Flag = Field(False, alias=_FILTERING + "generateUniqueAppId")
    process_namespaces: Regexes = Field((), alias=_FILTERING + "processNamespaces")
    bypass_namespaces: Regexes = Field(_regexes("^kube-system$"), alias=_FILTERING + "bypassNamespaces")
    label_namespaces: Regexes = Field((), alias=_FILTERING + "labelNamespaces")
    no_label_namespaces: Regexes = Field((), alias=_FILTERING + "noLabelNamespaces")
    bypass_auth: Flag = Field(False, alias=_ACCESS + "bypassAuth")
    trust_controllers: Flag = Field(True, alias=_ACCESS + "trustControllers")
    system_users: Regexes = Field(_regexes("^system:serviceaccount:kube-system:"), alias=_ACCESS + "systemUsers")
    external_users: Regexes = Field((), alias=_ACCESS + "externalUsers")
    external_groups: Regexes = Field((), alias=_ACCESS + "externalGroups")

    queues_text: str | None = None
    """For `load_queues`."""
    ignored: Mapping[str, str] = Field(default_factory=dict)
    """The keys that were not taken, and why."""

    @property
    def queues_key(self) -> str:
        return f"{self.policy_group}.yaml"

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.ignored.values())


_KEYS = [field.alias for field in Settings.model_fields.values() if field.alias]


def merge_config_maps(*config_maps: Mapping[str, Any] | None, with_queues: bool = True) -> Settings:
    """The settings of ConfigMap objects, as the API server returns them; None stands for one that does not exist."""
    sources = key_sources(*config_maps)

    def value_of(key: str) -> str:
        index, section, written = sources[key]
        value: str = (config_maps[index] or {})[section][written]
        try:
            return value if section == "data" else _unpack(written, value)
        except ValueError as error:
            raise ConfigMapError(index, written, str(error)) from None

    values = {key: value_of(key) for key in _KEYS if key in sources}
    ignored = {}
    try:
        Settings.model_validate(values)
    except ValidationError as error:
        for problem in error.errors():
            key, fix = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
            ignored[key] = f"{key}: {quoted(values.pop(key))} is ignored and the default applies; {fix}"
    settings = Settings.model_validate(values)
    for key in sources:
        if len(ignored) < MAX_FINDINGS and (why := _why_unread(key, settings, sources)):
            ignored[key] = why
    return settings.model_copy(
        update={
            "queues_text": value_of(settings.queues_key) if with_queues and settings.queues_key in sources else None,
            "ignored": {key: printable(why) for key, why in ignored.items()},
        }
    )


def key_sources(*config_maps: Mapping[str, Any] | None) -> dict[str, tuple[int, str, str]]:
    """Where each key's value comes from: the index of the map, its section, and the key as written there."""
    sources = {}
    for index, config_map in enumerate(config_maps):
        for key in (config_map or {}).get("data") or ():
            sources[key] = (index, "data", key)
        for key in (config_map or {}).get("binaryData") or ():
            sources[key[:-3] if _is_compressed(key) else key] = (index, "binaryData", key)
    return sources


def is_setting(key: str) -> bool:
    return key.startswith(_READ_PREFIXES)


def _why_unread(key: str, settings: Settings, sources: Mapping[str, object]) -> str | None:
    if is_setting(key) and key not in _KEYS and key not in _WITHOUT_EFFECT:
        meant = likely_meant(key, _KEYS)
        return f"unknown key {quoted(key)} is ignored; " + (f"did you mean {meant}?" if meant else "remove it")
    if settings.queues_key not in sources and key.lower().endswith((".yaml", ".yml", ".gz")):
        return f"key {quoted(key)} is ignored; queues are read from {settings.queues_key}"
    return None


def _is_compressed(key: str) -> bool:
    return key.lower().endswith(".gz")


def _unpack(key: str, encoded: str) -> str:
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise ValueError("not base64") from None
    if _is_compressed(key):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise ValueError("not a complete gzip file") from None
    if len(data) > MAX_BYTES:
        raise ValueError(f"unpacks to more than the limit of {MAX_BYTES // 2**20} MiB")
    return decode_text(data)
