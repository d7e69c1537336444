"""Runs the gateway's two servers until a signal stops them."""

import asyncio
import gc
import logging
import resource
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any

import uvicorn
import uvloop

from agentmem_gateway.api.grpc.server import create_server
from agentmem_gateway.api.local_only import check_listening
from agentmem_gateway.gateway import Gateway
from agentmem_kv import rpc
from agentmem_kv.errors import StartupError
from agentmem_kv.settings import Settings

log = logging.getLogger(__name__)

# Requests that outlast the drain get this long to send their clients an error.
_LAST_WORDS_S = 2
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
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _serve(settings: Settings) -> None:
    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.http_port))
        gateway = Gateway(settings)
        stack.push_async_callback(gateway.close)
        grpc_server = await create_server(gateway.servicer, gateway.other_services)
        grpc_port = rpc.bind(grpc_server, f"{host}:{settings.grpc_port}", settings, "Set --grpc-port")
        await gateway.start()
        check_listening(settings, has_keys=gateway.keyring.has_keys)
        await grpc_server.start()
        config = uvicorn.Config(
            gateway.app,
            log_config=None,
            access_log=False,
            lifespan="off",
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        http_server = _HttpServer(config)
        url = f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}/v1"
        serving = asyncio.create_task(http_server.serve([listener]))
        # What is loaded by now is never freed, so the garbage collector need not scan it.
        gc.freeze()
        # A request makes thousands of objects that are gone when it ends.
        gc.set_threshold(20_000)
        log.info("Ready: point your agent at %s (gRPC on port %d)", url, grpc_port)
        await signals.get()
        log.info("Stopping once the open requests are answered")
        http_server.should_exit = True
        stopped = asyncio.gather(serving, grpc_server.stop(settings.drain_s + _LAST_WORDS_S))
        impatience: asyncio.Future[Any] = asyncio.create_task(signals.get())
        await asyncio.wait(
            [stopped, impatience], timeout=settings.drain_s, return_when=asyncio.FIRST_COMPLETED
        )
        impatience.cancel()
        await gateway.upstream.close()
        await asyncio.wait([stopped], timeout=_LAST_WORDS_S)
        http_server.force_exit = True
        await grpc_server.stop(0)


def run(settings: Settings) -> None:
    # Each open request takes two descriptors, and the usual limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = max(soft, 4 * settings.max_open_requests + 1024)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    # A thread that folds a long history then holds up the event loop only briefly.
    sys.setswitchinterval(0.001)
    uvloop.run(_serve(settings))
