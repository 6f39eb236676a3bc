"""The `user.info` annotation: who sent a request, and who may say that it was someone else."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from shim.model.membership import USER_INFO
from shim.queues.configmaps import Settings
from shim.queues.go_syntax import Regex
from shim.webhook.options import Options

# The controllers' one identity where they do not have a service account each.
_CONTROLLER_MANAGER = "system:kube-controller-manager"


class RefusedError(Exception):
    """The request must not go through. The message is for whoever sent it."""


@dataclass(frozen=True, slots=True)
class Sender:
    user: str
    groups: tuple[str, ...] = ()

    @property
    def annotation(self) -> str:
        return json.dumps({"user": self.user, "groups": self.groups}, separators=(",", ":"))

    def is_controller(self, settings: Settings) -> bool:
        return self.user == _CONTROLLER_MANAGER or any_match(settings.system_users, self.user)

    def is_operator(self, settings: Settings) -> bool:
        """Does it make objects for others' custom resources? Only then does an owner reference prove anything."""
        return any_match(settings.operator_users, self.user) or self._is_trusted(settings)

    def may_speak_for_others(self, settings: Settings, options: Options) -> bool:
        return self.user in options.trusted_users or self._is_trusted(settings)

    def _is_trusted(self, settings: Settings) -> bool:
        return (
            (settings.trust_controllers and self.is_controller(settings))
            or any_match(settings.external_users, self.user)
            or any(any_match(settings.external_groups, group) for group in self.groups)
        )


def any_match(patterns: Iterable[Regex], name: str) -> bool:
    return any(pattern.matches(name) for pattern in patterns)


def user_info(claimed: str | None, sender: Sender, settings: Settings, options: Options, *, copied: bool) -> str | None:
    """What the annotation must say on a pod or template that arrives with `claimed`.

    A false claim is refused, or only replaced if it may have been `copied` in good faith.
    """
    if settings.bypass_auth:
        return claimed
    if claimed is None:
        return sender.annotation
    named = _named_user(claimed)
    if sender.may_speak_for_others(settings, options):
        if named is None:
            raise RefusedError(f'the annotation {USER_INFO} must be JSON such as {{"user": "sue", "groups": ["dev"]}}')
        return claimed
    if named != sender.user and not (copied or sender.is_operator(settings)):
        raise RefusedError(
            f"user {sender.user} may not set the annotation {USER_INFO}; remove it, or have the user added to "
            "admissionController.accessControl.externalUsers"
        )
    return sender.annotation  # one's own manifest, exported and applied again; its groups are not taken on trust


def _named_user(annotation: str) -> str | None:
    try:
        info = json.loads(annotation)
    except (ValueError, RecursionError):
        return None
    if not isinstance(info, dict):
        return None
    user, groups = info.get("user", ""), info.get("groups") or []
    well_formed = isinstance(groups, list) and all(isinstance(name, str) for name in (user, *groups))
    return str(user) if well_formed else None
