"""The kopf handlers: `/mutate` for pods and workloads, `/validate` for their users and the queue ConfigMaps."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import kopf

from shim.model.text import printable
from shim.webhook.config_review import review_config_map
from shim.webhook.identity import RefusedError, Sender
from shim.webhook.informers import View
from shim.webhook.options import Options
from shim.webhook.policy import WORKLOADS, Review

log = logging.getLogger(__name__)

MUTATE, VALIDATE = "mutate", "validate"


def register(registry: kopf.OperatorRegistry, view: View, options: Options) -> None:
    async def review_of(request: dict[str, Any]) -> Review:
        namespace, user = request["namespace"], request["userinfo"]
        sender = Sender(user.get("username", ""), tuple(user.get("groups") or ()))
        annotations = await view.namespace_annotations(namespace)
        return Review(options, view.settings, sender, namespace, annotations)

    async def mutate(*, resource: kopf.Resource, patch: kopf.Patch, **request: Any) -> None:
        review, kind = await review_of(request), (resource.group, resource.plural)
        new, old = request["new"], request["old"]
        with _refusing(request):
            patch.update(review.workload(kind, new, old) if kind in WORKLOADS else review.pod(new, old))

    async def confirm(*, resource: kopf.Resource, **request: Any) -> None:
        review = await review_of(request)
        with _refusing(request):
            review.confirm((resource.group, resource.plural), request["new"], request["old"])

    async def validate(*, warnings: list[str], **request: Any) -> None:
        if request["namespace"] == options.namespace and request["new"] is not None:
            with _refusing(request):  # in a thread: a large file takes seconds, and pods must not wait for it
                warnings += await asyncio.to_thread(review_config_map, request["new"], view.config_maps())

    for group, plural in (("", "pods"), *WORKLOADS):
        kopf.on.mutate(group, "v1", plural, id=MUTATE, registry=registry)(mutate)
        kopf.on.validate(group, "v1", plural, id=VALIDATE, subresource="*", registry=registry)(confirm)
    kopf.on.validate("", "v1", "configmaps", id=VALIDATE, registry=registry)(validate)


@contextlib.contextmanager
def _refusing(request: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except RefusedError as refusal:
        log.info("Refused %s", printable(f"{request['namespace']}/{request['name'] or ''}: {refusal}"))
        message = "\n".join(map(printable, str(refusal).split("\n")))
        raise kopf.AdmissionError(message, HTTPStatus.BAD_REQUEST) from None
