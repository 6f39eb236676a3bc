"""Opens connections to the API server. It adds SOCKS5 proxies, such as an SSH tunnel, to aiohttp's HTTP ones."""

import asyncio
from typing import Any

import aiohttp
import socks
from aiohttp.client_proto import ResponseHandler

from shim.kube.connection import SOCKS


class Connector(aiohttp.TCPConnector):
    async def open(self, req: aiohttp.ClientRequest, timeout: aiohttp.ClientTimeout) -> asyncio.Transport:
        """A new connection, which belongs to the caller and to no pool."""
        if self.closed:
            raise aiohttp.ClientConnectionError("the client is closed")
        if (transport := (await self._create_connection(req, [], timeout)).transport) is None:
            raise aiohttp.ServerDisconnectedError
        return transport

    def _update_proxy_auth_header_and_build_proxy_req(self, req: aiohttp.ClientRequest) -> aiohttp.ClientRequest:
        """A SOCKS proxy reads no header, so its password would reach the server."""
        if req.proxy and req.proxy.scheme == SOCKS:
            return req
        return super()._update_proxy_auth_header_and_build_proxy_req(req)

    async def _create_proxy_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> tuple[asyncio.BaseTransport, ResponseHandler]:
        if req.proxy is None or req.proxy.scheme != SOCKS:
            return await super()._create_proxy_connection(req, traces, timeout)
        tunnel = await asyncio.to_thread(
            socks.create_connection,
            (req.host, req.port),
            timeout.sock_connect,
            proxy_type=socks.SOCKS5,
            proxy_addr=req.proxy.host,
            proxy_port=req.proxy.port,
            proxy_username=req.proxy.user,
            proxy_password=req.proxy.password,
        )
        tls = {"ssl": req.ssl, "server_hostname": req.server_hostname or req.host} if req.is_ssl() else {}
        return await self._loop.create_connection(self._factory, sock=tunnel, **tls)  # type: ignore[call-overload,no-any-return]
