"""The queues and settings that a scheduler starts with. `shim run` and the commands that foretell it share this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shim.model.errors import UserError
from shim.queues.configmaps import Settings, merge_config_maps
from shim.queues.loading import Loaded
from shim.queues.tree import QueueConfig
from shim.runtime.queue_file import describe, load_file, load_merged

_YUNIKORN = "yunikorn"


@dataclass(frozen=True)
class InForce:
    queues: QueueConfig
    settings: Settings
    written: bool
    """Whether anybody wrote these queues, as opposed to built-in ones."""
    queue_slips: tuple[str, ...]
    """Limits and protections whose meaning is not plain. `queues` has their protective reading."""
    setting_slips: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def slips(self) -> tuple[str, ...]:
        return (*self.queue_slips, *self.setting_slips)

    def refuse_as_edit(self) -> None:
        """For queues that are only proposed, and so need no protective reading."""
        if self.queue_slips:
            raise UserError(first_of_many(self.queue_slips))


def read_configuration(
    config_maps: Sequence[Mapping[str, Any] | None],
    file: Path | None,
    scheduler_names: Collection[str],
    held_in: str = "",
    last_good: Settings | None = None,
) -> InForce:
    """Raises a UserError if no scheduler could start. `held_in` goes before the ConfigMaps' key in findings."""
    settings = merge_config_maps(*config_maps, with_queues=not file, last_good=last_good)
    loaded = load_file(file) if file else load_merged(settings)
    name = file or held_in + settings.queues_key
    if loaded.config is None:
        raise UserError(first_of_many(describe(name, Loaded(None, loaded.faults))))
    queues = loaded.config
    if not queues.custom and _YUNIKORN in scheduler_names:  # its built-in file, under which priority evicts nobody
        queues = replace(queues, custom=True)
    return InForce(
        queues,
        settings,
        written=loaded.config.custom,
        queue_slips=(*(settings.slips[key] for key in settings.misplaced), *describe(name, Loaded(None, loaded.slips))),
        setting_slips=tuple(why for key, why in settings.slips.items() if key not in settings.misplaced),
        warnings=(*settings.warnings, *describe(name, Loaded(None, warnings=loaded.warnings))),
    )


def first_of_many(errors: Sequence[str]) -> str:
    return errors[0] + (f" (and {len(errors) - 1} more; see `shim check`)" if errors[1:] else "")
