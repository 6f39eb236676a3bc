"""The kopf handlers: `/mutate` for pods and what makes them, `/validate` for their users and the queue ConfigMaps."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import kopf
import msgspec

from shim.kube.client import Client
from shim.kube.errors import ApiError
from shim.model.resources import Resource
from shim.model.text import printable
from shim.webhook.config_review import review_config_map
from shim.webhook.identity import RefusedError, Sender
from shim.webhook.informers import View
from shim.webhook.kinds import CUSTOM_RESOURCES, Object, controller_of, kind_of
from shim.webhook.options import Options
from shim.webhook.policy import Review

log = logging.getLogger(__name__)

MUTATE, VALIDATE = "mutate", "validate"
ANY_RESOURCE = {"group": "", "version": "v1", "resource": "pods"}
"""Under which kopf is given every review."""


def register(registry: kopf.OperatorRegistry, client: Client, view: View, options: Options) -> None:
    async def review_of(request: dict[str, Any]) -> Review:
        name, user = request["namespace"], request["userinfo"]
        sender = Sender(user.get("username", ""), tuple(user.get("groups") or ()))
        namespace = await view.namespace(name)
        annotations, labels = namespace.get("annotations") or {}, namespace.get("labels")
        review = Review(options, view.settings, sender, name, annotations, labels, view.queues)
        if review.needs_owner(request["new"], request["old"]):
            return replace(review, owner=await _owner(client, name, controller_of(request["new"])))
        return review

    async def mutate(*, patch: kopf.Patch, **request: Any) -> None:
        with _refusing(request):
            patch.update((await review_of(request)).mutate(request["new"], request["old"]))

    async def validate(*, warnings: list[str], **request: Any) -> None:
        with _refusing(request):
            if request["body"].get("kind") != "ConfigMap":
                (review := await review_of(request)).confirm(request["new"], request["old"])
                warnings += review.warnings(request["new"])
            elif request["namespace"] == options.namespace and request["new"] is not None:
                # In a thread: a large file takes seconds, and pods must not wait for it.
                warnings += await asyncio.to_thread(review_config_map, request["new"], view.config_maps())

    group, version, plural = ANY_RESOURCE.values()
    kopf.on.mutate(group, version, plural, id=MUTATE, registry=registry)(mutate)
    kopf.on.validate(group, version, plural, id=VALIDATE, subresource="*", registry=registry)(validate)


async def _owner(client: Client, namespace: str, reference: Object) -> Object:
    """Empty if it is gone. Read afresh: a watch could still lack an object that an operator has acted on."""
    kind, plural = reference["kind"], CUSTOM_RESOURCES.get(kind_of(reference), "pods")
    version, name = quote(reference["apiVersion"]), quote(reference["name"], safe="")
    try:
        body = await client.request("GET", Resource(kind, version, plural, True).path(namespace, name))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return {}
        raise RefusedError(f"the webhook cannot read who submitted {kind} {name}: {error}") from None
    owner: Object = msgspec.json.decode(body)
    return owner if owner["metadata"]["uid"] == reference.get("uid") else {}


@contextlib.contextmanager
def _refusing(request: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except RefusedError as refusal:
        log.info("Refused %s", printable(f"{request['namespace']}/{request['name'] or ''}: {refusal}"))
        message = "\n".join(map(printable, str(refusal).split("\n")))
        raise kopf.AdmissionError(message, HTTPStatus.BAD_REQUEST) from None
