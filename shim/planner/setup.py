"""What the ConfigMaps' settings mean for the cache and the planner. The scheduler and a dry run read them alike."""

from collections.abc import Iterable

from msgspec.structs import replace

from shim.cache.state import Ownership
from shim.planner.gang.placeholders import PlaceholderStyle
from shim.planner.planner import Settings
from shim.queues import configmaps


def ownership_from(names: Iterable[str], given: configmaps.Settings, trust_user_info: bool = True) -> Ownership:
    trusts = trust_user_info or given.bypass_auth
    return Ownership(frozenset(names), given.generate_unique_app_id, not given.disable_gang_scheduling, trusts)


def with_placeholder_style(settings: Settings, given: configmaps.Settings) -> Settings:
    image = given.placeholder_image or PlaceholderStyle().image
    style = PlaceholderStyle(image, given.placeholder_user, given.placeholder_group, given.placeholder_fs_group)
    return replace(settings, placeholders=style)
