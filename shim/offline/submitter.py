"""Who submits the pods of `-f`: the user of `--as`, or the caller. It is written on them as the webhook would."""

import asyncio

import msgspec

from shim.kube.errors import ApiError, UnreachableError
from shim.model.membership import USER_INFO, UserInfo
from shim.offline.configuration import Configuration
from shim.offline.manifests.workload import Workload
from shim.offline.question import Question
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario

_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def record_submitter(scenario: Scenario, configuration: Configuration, workloads: list[Workload]) -> None:
    question, inventory = scenario.question, scenario.inventory
    if not scenario.state.ownership.trusts_user_info:
        if question.user:
            inventory.warn("--as has no effect: the release has no webhook, so a pod's user is its service account")
        return
    if question.user:
        for workload in workloads:
            _write(workload.template, _encoded(_as_given(question)))
        return
    is_live = inventory.is_read and not question.cluster_file
    if not (is_live and configuration.queues.custom) or configuration.settings.bypass_auth:
        return
    for workload in workloads:  # an edit keeps a workload's user
        if not _read(workload.template) and (owner := next(filter(None, map(_read, workload.replaced)), "")):
            _write(workload.template, owner)
    if unnamed := [workload.template for workload in workloads if not _read(workload.template)]:
        try:
            caller = _encoded(asyncio.run(_caller(question)))
        except (ApiError, UnreachableError) as error:
            inventory.warn(f"cannot ask who you are ({error}), so the new pods are nobody's; name a user with --as")
            return
        for template in unnamed:
            _write(template, caller)


def _as_given(question: Question) -> UserInfo:
    """With the groups that the API server adds when it impersonates."""
    groups = list(question.groups)
    if not groups and question.user.startswith("system:serviceaccount:"):
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{question.user.split(':')[2]}"]
    return UserInfo(question.user, list(dict.fromkeys([*groups, "system:authenticated"])))


async def _caller(question: Question) -> UserInfo:
    """A SelfSubjectReview is posted, but nothing is stored."""
    from shim.kube.client import Client
    from shim.kube.credentials import load_credentials

    async with Client(load_credentials(question.kubeconfig, question.context)) as client:
        reply = await client.request(
            "POST", _REVIEWS, {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        )
    user = msgspec.json.decode(reply)["status"]["userInfo"]
    return UserInfo(user["username"], user.get("groups"))


def _encoded(user: UserInfo) -> str:
    return msgspec.json.encode(user).decode()


def _read(pod: Json) -> str:
    return str((pod["metadata"].get("annotations") or {}).get(USER_INFO, ""))


def _write(pod: Json, user_info: str) -> None:
    pod["metadata"]["annotations"] = (pod["metadata"].get("annotations") or {}) | {USER_INFO: user_info}
