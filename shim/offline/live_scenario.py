"""The scenario of a live cluster as it is. Nodes and pods join the state while the server prepares their next pages.

They stay out of the inventory, so this is not for a question that changes it.
"""

import asyncio
from contextlib import AsyncExitStack

import msgspec

from shim.kube.client import Client
from shim.kube.credentials import Credentials, load_credentials
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.listing import Batches, arriving, list_all
from shim.model.resources import NODES, PODS, Resource
from shim.offline.build_scenario import ScenarioBuilder, build_scenario
from shim.offline.live_source import read_live
from shim.offline.question import Question
from shim.offline.scenario import Scenario


def live_scenario(question: Question) -> Scenario:
    try:
        return asyncio.run(_read(load_credentials(question.kubeconfig, question.context), question)).finish()
    except (ApiError, UnreachableError):  # a later page has failed, and the state cannot take back the earlier ones
        return build_scenario(question)


async def _read(credentials: Credentials, question: Question) -> ScenarioBuilder:
    """Not the scenario itself: `asyncio.run` takes the `repr` of a result, which would list every pod."""
    async with Client(credentials, read_only=True) as client, AsyncExitStack() as lists:
        under_way: dict[str, Batches] = {}

        async def fetch(client: Client, resource: Resource) -> list[msgspec.Raw]:
            if resource.key not in (NODES.key, PODS.key) or resource.namespace:
                return await list_all(client, resource)
            under_way[resource.key] = await lists.enter_async_context(arriving(client, resource))
            return []

        scope, config_maps = question.scope, question.config_maps or None
        builder = ScenarioBuilder(
            question, await read_live(client, fetch, scope, config_maps, question.scheduler_names)
        )
        for resource in builder.kinds:
            builder.add_known(resource)
            if batches := under_way.get(resource.key):
                async for batch in batches:
                    builder.add(resource, batch)
        return builder
