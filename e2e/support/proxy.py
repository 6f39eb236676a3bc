"""A loopback proxy before the sandbox's API server that records requests and injects faults.

    proxy.inject(Fault.LOSE_REPLY, method="POST", path="/binding$", times=1)
    proxy.inject(429, chance=0.1)
    scheduler(kubeconfig=proxy.kubeconfig)

Chances are drawn from the seed, so a run can be repeated as far as the order of requests repeats.
"""

import asyncio
import enum
import json
import math
import random
import re
import ssl
import threading
import time
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from yarl import URL

FORWARDED = ("Authorization", "Content-Type", "Accept", "User-Agent", "Retry-After")


class Fault(enum.Enum):
    DROP = "close the connection; the server never sees the request"
    SILENCE = "keep the connection open and say nothing, for `seconds` or for ever; the server never sees the request"
    LOSE_REPLY = "let the server apply the request, then close the connection"
    DELAY = "hold the request for `seconds`, or until the rule is removed"
    DELAY_REPLY = "let the server apply the request, then hold the reply likewise"
    CUT_SHORT = "pass on a stream's first event, then close the connection"
    EXPIRE = "answer 200 and an ERROR event with code 410, as for a watch from too old a version"


@dataclass
class Request:
    method: str
    """WATCH for a watch and STREAM for a streaming list, so that GET means a get or a page of a list."""
    path: str
    query: dict
    body: bytes
    authorization: str
    time: float
    fault: Fault | int | None = None
    status: int | None = None


@dataclass(eq=False)
class Rule:
    fault: Fault | int
    method: str
    path: str
    times: float
    chance: float
    seconds: float | None
    query: str
    hits: int = 0


class FaultProxy:
    """A context manager that serves from a thread of its own."""

    def __init__(self, sandbox, seed=0):
        self.requests = []
        self.in_flight = 0
        self._sandbox = sandbox
        self._random = random.Random(seed)
        self._rules = []
        self._watches = {}
        self._paused_watches = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)

    def __enter__(self):
        self._thread.start()
        self.url = self._call(self._start())
        self.kubeconfig = self._sandbox.write_kubeconfig(server=self.url)
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def inject(self, fault, *, method="", path="", times=math.inf, chance=1.0, seconds=None, query=""):
        """Add a rule; the first that matches wins. `fault` is a Fault, or an HTTP status to answer with.

        `method`, `path` and `query` are regular expressions to search for.
        `seconds` is a delay, or a 429's Retry-After.
        """
        rule = Rule(fault, method, path, times, chance, seconds, query)
        self._rules = [*self._rules, rule]
        return rule

    def remove(self, rule):
        self._rules = [other for other in self._rules if other is not rule]

    def heal(self):
        self._rules = []
        self.resume_watches()

    def pause_watches(self, path=""):
        """Hold back the events of matching watches, open or new, so that the client lags."""
        self._paused_watches = re.compile(path)

    def resume_watches(self):
        self._paused_watches = None

    def cut_watches(self, path=""):
        """Break the matching open watches; events that were held back are lost."""

        async def cut():
            for transport, watched in list(self._watches.items()):
                if re.search(path, watched):
                    transport.abort()

        self._call(cut())

    def seen(self, method="", path=""):
        return [each for each in self.requests if re.search(method, each.method) and re.search(path, each.path)]

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        trusted = ssl.create_default_context(cafile=self._sandbox.authority.certificate)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trusted, limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=["Accept-Encoding"],
        )
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(*self._sandbox.serving_certificate)
        self._runner = web.ServerRunner(web.Server(self._count, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=serving, backlog=1024).start()
        return f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self):
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await self._runner.cleanup()
        await self._session.close()

    def _choose(self, record):
        for rule in self._rules:
            matches = re.search(rule.method, record.method) and re.search(rule.path, record.path)
            matches = matches and re.search(rule.query, urlencode(record.query))
            if matches and rule.hits < rule.times and self._random.random() < rule.chance:
                rule.hits += 1
                record.fault = rule.fault
                return rule
        return None

    async def _count(self, request):
        self.in_flight += 1
        try:
            return await self._handle(request)
        finally:
            self.in_flight -= 1

    async def _handle(self, request):
        method = "WATCH" if request.query.get("watch") in ("true", "1") else request.method
        method = "STREAM" if "sendInitialEvents" in request.query else method
        body, token = await request.content.read(), request.headers.get("Authorization", "")
        record = Request(method, request.path, dict(request.query), body, token, time.monotonic())
        rule = self._choose(record)
        self.requests.append(record)
        match record.fault:
            case int(status):
                record.status = status
                return _refusal(status, rule.seconds)
            case Fault.EXPIRE:
                return web.Response(text=json.dumps({"type": "ERROR", "object": _status(410)}) + "\n")
            case Fault.DROP:
                return _hang_up(request)
            case Fault.SILENCE:
                await (asyncio.Future() if rule.seconds is None else asyncio.sleep(rule.seconds))
                return _hang_up(request)
            case Fault.DELAY:
                await self._hold(rule)
        try:
            return await self._forward(request, record, rule)
        except (aiohttp.ClientError, OSError):
            return _hang_up(request)

    async def _forward(self, request, record, rule):
        url = URL(self._sandbox.server + request.raw_path, encoded=True)
        sending = self._session.request(request.method, url, data=record.body or None, headers=_headers(request))
        async with sending as reply:
            record.status = reply.status
            if record.fault is Fault.LOSE_REPLY:
                return _hang_up(request)
            if record.fault is Fault.DELAY_REPLY:
                await self._hold(rule)
            if record.method in ("WATCH", "STREAM") and reply.status == 200:
                return await self._stream(request, reply, record.fault)
            return web.Response(status=reply.status, body=await reply.read(), headers=_headers(reply))

    async def _stream(self, request, reply, fault):
        response, transport = web.StreamResponse(headers=_headers(reply)), request.transport
        self._watches[transport] = request.path
        try:
            await response.prepare(request)
            if fault is Fault.CUT_SHORT:
                await response.write(await reply.content.readline())
                transport.close()
                return response
            async for chunk in reply.content.iter_any():
                while (paused := self._paused_watches) and paused.search(request.path):
                    await asyncio.sleep(0.01)
                await response.write(chunk)
            return response
        finally:
            del self._watches[transport]

    async def _hold(self, rule):
        deadline = time.monotonic() + (math.inf if rule.seconds is None else rule.seconds)
        while rule in self._rules and time.monotonic() < deadline:
            await asyncio.sleep(0.01)


def _headers(message):
    return {name: message.headers[name] for name in FORWARDED if name in message.headers}


def _hang_up(request):
    if request.transport:
        request.transport.abort()
    return web.Response()


def _status(code):
    reason = "Expired" if code == 410 else HTTPStatus(code).phrase.replace(" ", "")
    return {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "injected by the proxy"}


def _refusal(code, retry_after):
    if code == 429:  # priority and fairness answers in plain text
        headers = {"Retry-After": f"{1 if retry_after is None else retry_after:g}"}
        return web.Response(status=429, text="Too many requests, please try again later.\n", headers=headers)
    return web.json_response(_status(code), status=code)
