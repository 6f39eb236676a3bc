"""The scenario of a live cluster as it is. Nodes and pods join the state while the server prepares their next pages.

They stay out of the inventory, so this is not for a question that changes it.
"""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import partial

import msgspec

from shim.kube.client import Client
from shim.kube.credentials import load_credentials
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.listing import Batches, arriving, list_all, restarting
from shim.model.errors import UserError
from shim.model.resources import NODES, PODS, Resource
from shim.offline.build_scenario import ScenarioBuilder
from shim.offline.live_source import read_live
from shim.offline.question import Question
from shim.offline.scenario import Scenario


def live_scenario(question: Question) -> Scenario:
    credentials = load_credentials(question.kubeconfig, question.context)

    async def read() -> ScenarioBuilder:
        """Not the scenario itself: `asyncio.run` takes the `repr` of a result, which would list every pod."""
        async with Client(credentials, read_only=True) as client:
            return await restarting(partial(_read, client, question))

    try:
        return asyncio.run(read()).finish()
    except (ApiError, UnreachableError) as error:  # `read_live` has dealt with the first pages
        raise UserError(f"cannot list all nodes and pods: {error}") from None


async def _read(client: Client, question: Question) -> ScenarioBuilder:
    async with AsyncExitStack() as lists:
        under_way = defaultdict[str, list[Batches]](list)

        async def fetch(client: Client, resource: Resource) -> list[msgspec.Raw]:
            if resource.key not in (NODES.key, PODS.key) or resource.namespace:
                return await list_all(client, resource)
            under_way[resource.key].append(await lists.enter_async_context(arriving(client, resource)))
            return []

        inventory = await read_live(
            client, fetch, question.scope, question.config_maps or None, question.scheduler_names
        )
        builder = ScenarioBuilder(question, inventory)
        for resource in builder.kinds:
            for batches in under_way[resource.key]:
                async for batch in batches:
                    builder.add(resource, batch)
            builder.add_known(resource)  # last, because it may show a pod as waiting that has been bound since
        return builder
