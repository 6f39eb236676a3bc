"""Shares requests in flight, and repeats of failed ones, between namespaces.

A tenant can make its own writes slow or make them fail, as with a quota or a webhook. Those wait only for each other.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from cachetools import TTLCache

from shim.kube.errors import ApiError

OVERDRAFT = 4
"""How many times their number may be in flight, while slow namespaces hold more than their share of the slots."""
RETRIES_PER_SECOND = 5.0
RETRIES_AT_ONCE = 100
_RETRIES_PER_SUCCESS = 2
_NAMESPACES, _REMEMBERED_SECONDS = 16384, 60


class _Line:
    """One namespace's requests."""

    def __init__(self, namespace: str, limit: float) -> None:
        self.namespace, self.limit, self.in_flight, self.halved_at = namespace, limit, 0, float("-inf")
        self.waiting: deque[asyncio.Future[None]] = deque()


class Slots:
    """A semaphore: `async with slots.of(namespace)`. A namespace that is alone gets all the slots.

    Namespaces take turns, and one with less than an equal share does not wait for another's requests to end. A
    namespace's own limit halves on a 429, and creeps back with each success. While it `gives_way`, it gets a sixth
    of the slots: requests also queue inside the API server, where nobody can pass them.
    """

    def __init__(self, size: int, gives_way: Callable[[str], bool] = lambda _namespace: False) -> None:
        self.waiting = 0
        self._size, self._in_flight, self._gives_way = size, 0, gives_way
        self._lines: dict[str, _Line] = {}
        self._turns: dict[_Line, None] = {}
        """The lines in which somebody waits, the next one first."""
        self._lowered: TTLCache[str, float] = TTLCache(_NAMESPACES, _REMEMBERED_SECONDS)

    def of(self, namespace: str) -> "_Slot":
        return _Slot(self, namespace)

    def waiting_in(self, namespace: str) -> int:
        return len(line.waiting) if (line := self._lines.get(namespace)) else 0

    def lowest_limit(self) -> int:
        limits = [line.limit for line in self._lines.values()]
        return int(min([self._size, *limits, *self._lowered.values()]))

    async def acquire(self, namespace: str) -> None:
        line = self._lines.get(namespace)
        if line is None:
            line = self._lines[namespace] = _Line(namespace, self._lowered.pop(namespace, self._size))
        if not line.waiting and self._has_room(line):
            self._count(line, 1)
            return
        turn = asyncio.get_running_loop().create_future()
        line.waiting.append(turn)
        self._turns[line] = None
        self.waiting += 1
        try:
            await turn
        except asyncio.CancelledError as error:
            if turn.cancelled():
                self._leave(line, turn)
                self._forget_if_idle(namespace, line)
            else:
                self.release(namespace, error)
            raise

    def release(self, namespace: str, error: BaseException | None) -> None:
        line = self._lines[namespace]
        self._count(line, -1)
        if error is None:
            line.limit = min(line.limit + 1 / line.limit, self._size)
        elif isinstance(error, ApiError) and error.status == 429:
            now = asyncio.get_running_loop().time()
            if now >= line.halved_at + 0.5:  # the requests that were in flight together fail together
                line.limit, line.halved_at = max(line.limit / 2, 1), now
        self._forget_if_idle(namespace, line)
        if self._turns:
            self._admit()

    def _has_room(self, line: _Line) -> bool:
        if line.in_flight >= int(line.limit) or self._in_flight >= OVERDRAFT * self._size:
            return False
        if line.in_flight >= max(self._size // 6, 1) and self._gives_way(line.namespace):
            return False
        return self._in_flight < self._size or line.in_flight < max(self._size // len(self._lines), 1)

    def _admit(self) -> None:
        while self._in_flight < OVERDRAFT * self._size and (line := next(filter(self._has_room, self._turns), None)):
            self._turns[line] = self._turns.pop(line)
            self._leave(line, turn := line.waiting[0])
            if not turn.cancelled():
                self._count(line, 1)
                turn.set_result(None)

    def _count(self, line: _Line, change: int) -> None:
        line.in_flight += change
        self._in_flight += change

    def _leave(self, line: _Line, turn: asyncio.Future[None]) -> None:
        if turn in line.waiting:
            line.waiting.remove(turn)
            self.waiting -= 1
            if not line.waiting:
                del self._turns[line]

    def _forget_if_idle(self, namespace: str, line: _Line) -> None:
        if not (line.in_flight or line.waiting) and self._lines.get(namespace) is line:
            del self._lines[namespace]
            if line.limit < self._size:
                self._lowered[namespace] = line.limit


class _Slot:
    def __init__(self, slots: Slots, namespace: str) -> None:
        self._slots, self._namespace = slots, namespace

    def __aenter__(self) -> Awaitable[None]:
        return self._slots.acquire(self._namespace)

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._slots.release(self._namespace, error)


class _Account:
    def __init__(self) -> None:
        self.tokens = float(RETRIES_AT_ONCE)
        self.waiting: deque[tuple[asyncio.Future[None], Callable[[], bool]]] = deque()


class RetryBudget:
    """A token bucket for each namespace. Successes fill it too, so retries speed up as soon as a fault has ended."""

    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}
        """Only those that are not full."""

    async def spend(self, namespace: str, wanted: Callable[[], bool]) -> None:
        """Returns at this retry's turn. One that is no longer `wanted` by then costs nothing."""
        loop = asyncio.get_running_loop()
        if namespace not in self._accounts:
            self._accounts[namespace] = _Account()
            loop.call_later(1 / RETRIES_PER_SECOND, self._refill, namespace)
        account, turn = self._accounts[namespace], loop.create_future()
        account.waiting.append((turn, wanted))
        self._pay_in(account, 0)
        await turn

    def note_success(self, namespace: str) -> None:
        if account := self._accounts.get(namespace):
            self._pay_in(account, _RETRIES_PER_SUCCESS)

    def _refill(self, namespace: str) -> None:
        self._pay_in(account := self._accounts[namespace], 1)
        if account.tokens < RETRIES_AT_ONCE:
            asyncio.get_running_loop().call_later(1 / RETRIES_PER_SECOND, self._refill, namespace)
        else:
            del self._accounts[namespace]

    def _pay_in(self, account: _Account, tokens: int) -> None:
        account.tokens = min(account.tokens + tokens, RETRIES_AT_ONCE)
        while account.waiting and account.tokens >= 1:
            turn, wanted = account.waiting.popleft()
            if not turn.cancelled():
                account.tokens -= wanted()
                turn.set_result(None)
