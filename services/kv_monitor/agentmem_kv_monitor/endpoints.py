"""Where an engine's ZMQ sockets are, seen from here."""

import socket
from urllib.parse import urlsplit

import zmq

_WILDCARDS = ("*", "0.0.0.0", "::")
# The block-trace plug-in places its socket by the same rule.
_TRACE_PORT_OFFSET = 100


def reachable(endpoint: str, engine_host: str) -> str:
    """An endpoint as the engine's own settings have it, with a wildcard replaced by the engine's host."""
    url = urlsplit(endpoint)
    if url.scheme != "tcp" or url.hostname not in _WILDCARDS:
        return endpoint
    return f"tcp://{f'[{engine_host}]' if ':' in engine_host else engine_host}:{url.port}"


def block_trace_beside(replay: str) -> str:
    return above(replay, _TRACE_PORT_OFFSET) if replay.startswith("tcp://") else f"{replay}.blocks"


def above(endpoint: str, ports: int) -> str:
    """For a TCP endpoint."""
    host, _, port = endpoint.rpartition(":")
    return f"{host}:{(int(port) + ports) % 65536}"


def connect(
    kind: int, endpoint: str, options: dict[zmq.SocketOption, int] | None = None
) -> "zmq.Socket[bytes]":
    peer: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    # Heartbeats notice a peer that vanished without closing its connection.
    defaults = {zmq.LINGER: 0, zmq.IPV6: int("[" in endpoint), zmq.HEARTBEAT_IVL: 5000}
    for option, value in (defaults | {zmq.HEARTBEAT_TIMEOUT: 15_000} | (options or {})).items():
        peer.set(option, value)
    if endpoint:
        peer.connect(endpoint)
    return peer


def unclaimed(endpoint: str) -> str | None:
    """The address to bind, if this is a TCP endpoint at which nothing listens."""
    url = urlsplit(endpoint)
    if url.scheme != "tcp" or not url.hostname or not url.port:
        return None
    try:
        address = socket.gethostbyname(url.hostname)
        socket.create_connection((address, url.port), timeout=1).close()
    except ConnectionRefusedError:
        return f"tcp://{address}:{url.port}"
    except OSError:
        pass
    return None
