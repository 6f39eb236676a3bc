"""The verdict on an edit of a queue ConfigMap: the scheduler's own loader, on the maps as they would then be."""

from collections.abc import Mapping
from contextlib import suppress

from shim.admission.identity import RefusedError
from shim.admission.policy import Object
from shim.queues.configmaps import ConfigMapError, merge_config_maps
from shim.queues.loading import load_queues


def review_config_map(edited: Object, current: Mapping[str, Object | None]) -> list[str]:
    """The warnings for its author. `current` has each of the release's maps by name, in their order."""
    name = edited["metadata"].get("name")
    if name not in current:
        return []
    try:
        settings = merge_config_maps(*{**current, name: edited}.values())
    except ConfigMapError as error:
        if (culprit := list(current)[error.index]) == name:
            raise RefusedError(str(error)) from None
        return [f"ConfigMap {culprit}: {error}"]
    loaded = load_queues(settings.queues_text)
    faults = [f"{settings.queues_key}, {fault}" for fault in loaded.faults]
    if faults and settings.queues_text != _queues_text(current):
        raise RefusedError("\n".join([f"the scheduler would refuse {settings.queues_key}:", *map(str, loaded.faults)]))
    # Faults that were there before must not block other edits, such as an upgrade of the chart.
    return [*faults, *settings.warnings, *(f"{settings.queues_key}, {warning}" for warning in loaded.warnings)]


def _queues_text(maps: Mapping[str, Object | None]) -> str | None:
    with suppress(ConfigMapError):
        return merge_config_maps(*maps.values()).queues_text
    return None
