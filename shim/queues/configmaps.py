"""YuniKorn's ConfigMaps as settings: later maps win key by key, and a bad value never opens anything up."""

import base64
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from shim.model.durations import positive_duration
from shim.model.errors import UserError
from shim.model.text import decode_text, printable
from shim.queues import go_syntax
from shim.queues.go_syntax import Regex
from shim.queues.reading.document import MAX_BYTES
from shim.queues.reading.findings import MAX_FINDINGS, quoted
from shim.queues.spelling import likely_meant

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
_POLICY_GROUP = "service.policyGroup"
# These neither limit nor protect, so a mistake in one is only worth a warning.
_HARMLESS = {"service.clusterId", "service.volumeBindTimeout", "service.placeholderImage"}
_NOTHING, _ANYTHING = r"\b\B", ".*"
# What stands in for a value that cannot be read, where the default would let more through.
_PROTECTIVE = {
    _FILTERING + "processNamespaces": _NOTHING,
    _FILTERING + "bypassNamespaces": _ANYTHING,
    _FILTERING + "labelNamespaces": _NOTHING,
    _FILTERING + "noLabelNamespaces": _ANYTHING,
    _ACCESS + "trustControllers": "false",
}
_QUEUE_FILE = re.compile(r"""^[ {]*["']?partitions["']? *:""", re.MULTILINE)


def _regexes(text: str) -> tuple[Regex, ...]:
    budget = go_syntax.RegexBudget()
    return tuple(budget.regex(part.strip()) for part in text.split(",") if part.strip())


Flag = Annotated[bool, PlainValidator(go_syntax.boolean)]
Seconds = Annotated[float, PlainValidator(positive_duration)]
UnixId = Annotated[int | None, PlainValidator(lambda text: go_syntax.integer(text, 0, 2**31 - 1))]
Regexes = Annotated[tuple[Regex, ...], PlainValidator(_regexes)]


class ConfigMapError(UserError):
    """The compressed queues cannot be read. Defaults would be a guess, so whatever is in force should stay."""

    def __init__(self, index: int, key: str, reason: str) -> None:
        super().__init__(printable(f"binaryData key {quoted(key)}: {reason}"))
        self.index, self.key = index, key


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    policy_group: str = Field("queues", alias=_POLICY_GROUP)
    cluster_id: str = Field("mycluster", alias="service.clusterId")
    volume_bind_timeout: Seconds = Field(600.0, alias="service.volumeBindTimeout")
    disable_gang_scheduling: Flag = Field(False, alias="service.disableGangScheduling")
    application_per_owner: Flag = Field(False, alias="service.applicationPerOwner")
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
    operator_users: Regexes = Field((), alias=_ACCESS + "operatorUsers")

    queues_text: str | None = None
    """For `load_queues`."""
    stray_text: str | None = None
    """A queue file under a wrong key, where it is plain that it was meant to count."""
    ignored: Mapping[str, str] = Field(default_factory=dict)
    """The keys that were not taken and do not matter, and why."""
    slips: Mapping[str, str] = Field(default_factory=dict)
    """The keys that were not taken although they limit or protect, and why. An edit that adds one is refused."""
    misplaced: tuple[str, ...] = ()
    """Those of them that leave in doubt whether `queues_text` is the file that was meant."""

    @property
    def queues_key(self) -> str:
        return f"{self.policy_group}.yaml"

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.ignored.values())


_KEYS = {field.alias: name for name, field in Settings.model_fields.items() if field.alias}
_BY_LAST_PART = {key.rpartition(".")[2]: key for key in (*_KEYS, *_WITHOUT_EFFECT)}


def merge_config_maps(
    *config_maps: Mapping[str, Any] | None, with_queues: bool = True, last_good: Settings | None = None
) -> Settings:
    """The settings of ConfigMap objects, as the API server returns them; None stands for one that does not exist.

    A setting with a slip keeps its value in `last_good`, or without one takes the value that lets the least through.
    """
    sources = key_sources(*config_maps)

    def value_of(key: str) -> str:
        index, section, written = sources[key]
        value: str = (config_maps[index] or {})[section][written]
        try:
            return value if section == "data" else unpack(written, value)
        except ValueError as error:
            raise ConfigMapError(index, written, str(error)) from None

    values, mistakes = {}, []
    for key in filter(sources.__contains__, _KEYS):
        try:
            values[key] = value_of(key)
        except ConfigMapError as error:
            mistakes.append(_Mistake(key, key, str(error)))
    mistakes += [*_bad_values(values), *islice(_unknown_keys(sources), MAX_FINDINGS)]
    values = {key: value for key, value in values.items() if key not in {each.key for each in mistakes}}
    slips = {each.key: each.why for each in mistakes if each.is_slip}
    unread = {each.meant for each in mistakes if each.is_slip}
    settings = Settings.model_validate(values | {key: _PROTECTIVE[key] for key in unread & _PROTECTIVE.keys()})
    if last_good:
        settings = settings.model_copy(update={_KEYS[key]: getattr(last_good, _KEYS[key]) for key in unread})
    key = settings.queues_key
    strays = list(islice(_stray_queue_files(key, sources, config_maps), MAX_FINDINGS)) if with_queues else []
    slips |= {stray: f"key {quoted(stray)} is not read; queues are read from {key}" for stray in strays}
    stray_text = None
    for stray in strays:
        if key not in sources or re.fullmatch(rf"{re.escape(settings.policy_group)}(\.ya?ml|\.json)?", stray, re.I):
            with suppress(ConfigMapError):
                stray_text = stray_text or value_of(stray)
    return settings.model_copy(
        update={
            "queues_text": value_of(key) if with_queues and key in sources else None,
            "stray_text": stray_text,
            "ignored": {each.key: printable(each.why) for each in mistakes if not each.is_slip},
            "slips": {key: printable(why) for key, why in slips.items()},
            "misplaced": (*strays, *(each.key for each in mistakes if with_queues and each.meant == _POLICY_GROUP)),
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


class _Mistake(NamedTuple):
    key: str
    meant: str
    """The setting that is left without a value; empty if there is none."""
    why: str

    @property
    def is_slip(self) -> bool:
        return self.meant in _KEYS and self.meant not in _HARMLESS


def _bad_values(values: Mapping[str, str]) -> Iterator[_Mistake]:
    try:
        Settings.model_validate(values)
    except ValidationError as error:
        for problem in error.errors():
            key, fix = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
            yield _Mistake(key, key if values[key] else "", f"{key} cannot be {quoted(values[key])}; {fix}")


def _unknown_keys(sources: Collection[str]) -> Iterator[_Mistake]:
    for key in sources:
        if key in _KEYS or key in _WITHOUT_EFFECT:
            continue
        if meant := _BY_LAST_PART.get(likely_meant(key.rpartition(".")[2], _BY_LAST_PART) or ""):
            yield _Mistake(key, "" if meant in sources else meant, f"unknown key {quoted(key)}; did you mean {meant}?")
        elif is_setting(key):
            yield _Mistake(key, "", f"unknown key {quoted(key)} is ignored; remove it")


def _stray_queue_files(
    wanted: str, sources: Mapping[str, tuple[int, str, str]], config_maps: Sequence[Mapping[str, Any] | None]
) -> Iterator[str]:
    """Keys that look like the queue file. Beside the one that is read, or in an earlier map, they are spare copies."""
    read_from = sources[wanted][0] if wanted in sources else -1
    for key, (index, section, written) in sources.items():
        if index <= read_from:
            continue
        named_alike = likely_meant(key.partition(".")[0], [wanted.partition(".")[0], "queues"])
        packed = section == "binaryData" and key.lower().endswith((".yaml", ".yml"))
        if (
            named_alike
            or packed
            or (section == "data" and _QUEUE_FILE.search((config_maps[index] or {})[section][written]))
        ):
            yield key


def _is_compressed(key: str) -> bool:
    return key.lower().endswith(".gz")


def unpack(key: str, encoded: str) -> str:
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
