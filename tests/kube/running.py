"""Run `async def` tests, each on a loop of its own."""

import asyncio
import contextlib
import inspect

PATIENCE = 120


def pytest_pyfunc_call(pyfuncitem):
    """A fixture that gives an async context manager is entered on the test's loop; tasks left over are cancelled."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None

    async def run():
        async with asyncio.timeout(PATIENCE), contextlib.AsyncExitStack() as stack:
            arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
            for name, value in arguments.items():
                if isinstance(value, contextlib.AbstractAsyncContextManager):
                    arguments[name] = await stack.enter_async_context(value)
            stack.push_async_callback(_cancel_background)
            await test(**arguments)

    asyncio.run(run())
    return True


_background = []


def start(coroutine):
    """Run a coroutine beside the test, until the test ends."""
    _background.append(asyncio.create_task(coroutine))
    return _background[-1]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)


async def _cancel_background():
    tasks = [_background.pop() for _ in range(len(_background))]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
