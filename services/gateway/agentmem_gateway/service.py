"""Runs the gateway's two servers until a signal stops them."""

import asyncio
import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

import uvicorn
import uvloop

from agentmem_gateway import grpc_api, rest
from agentmem_gateway.gateway import Gateway
from agentmem_kv import rpc
from agentmem_kv.errors import StartupError
from agentmem_kv.settings import Settings

log = logging.getLogger(__name__)

_DRAIN_S = 25
# Longer than any client's idle time, so that it is never the gateway that closes a connection in use.
_KEEP_ALIVE_S = 120


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again once it has stopped, and so end the process uncleanly."""
        yield


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise StartupError(
            f"Cannot listen on {host}, port {port} ({error.strerror}). Set --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.http_port))
        gateway = Gateway(settings)
        stack.push_async_callback(gateway.close)
        grpc_server = await grpc_api.create_server(gateway)
        grpc_port = rpc.bind(grpc_server, f"{host}:{settings.grpc_port}", settings, "Set --grpc-port")
        await gateway.warm_up()
        await grpc_server.start()
        config = uvicorn.Config(
            rest.create_app(gateway),
            log_config=None,
            access_log=False,
            lifespan="off",
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_DRAIN_S,
        )
        http_server = _HttpServer(config)
        http_port = listener.getsockname()[1]
        serving = asyncio.create_task(http_server.serve([listener]))
        log.info("Ready: point your agent at http://%s:%d/v1 (gRPC on port %d)", host, http_port, grpc_port)
        await stop.wait()
        log.info("Stopping once the open requests are answered")
        http_server.should_exit = True
        await asyncio.gather(serving, grpc_server.stop(_DRAIN_S))


def run(settings: Settings) -> None:
    uvloop.run(_serve(settings))
