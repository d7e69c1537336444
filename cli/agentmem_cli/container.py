"""What a container needs besides its service: a health check, and secrets."""

import secrets
from contextlib import closing
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health_pb2

from agentmem_cli.services import Service
from agentmem_kv import rpc
from agentmem_kv.errors import StartupError, Unavailable
from agentmem_kv.http_client import Client
from agentmem_kv.settings import Settings

_GENERATED = ("internal_token", "database_password", "qdrant_api_key")
_ANY_HOST = ("0.0.0.0", "::", "[::]")
_HEALTH = "grpc.health.v1.Health"
_TIMEOUT_S = 4


def check_health(service: Service, settings: Settings) -> None:
    """Asks the service that these settings start on this machine, and raises unless it is serving."""
    if service is Service.gateway:
        _check_gateway(settings)
        return
    host, _, port = (address := settings.listen_address(service)).rpartition(":")
    # Its certificate is for the name by which the others call it.
    authority = getattr(settings, f"{service}_address") if settings.tls_ca else None
    with rpc.open_channel(
        f"localhost:{port}" if host in _ANY_HOST else address, settings, authority
    ) as channel:
        try:
            check: Any = channel.unary_unary(
                f"/{_HEALTH}/Check", response_deserializer=health_pb2.HealthCheckResponse.FromString
            )
            status = check(b"", timeout=_TIMEOUT_S).status
        except grpc.RpcError as error:
            raise Unavailable(f"The {service} service does not answer: {error.details()}") from error
    if status != health_pb2.HealthCheckResponse.SERVING:
        raise Unavailable(f"The {service} service cannot reach its database")


def _check_gateway(settings: Settings) -> None:
    host = "localhost" if settings.host in _ANY_HOST else settings.host
    scheme = "https" if settings.tls_cert else "http"
    url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{settings.http_port}"
    try:
        # The certificate is not checked. It is for the gateway's public name, and nothing secret is sent.
        with closing(Client(url, timeout_s=_TIMEOUT_S, verify=False)) as client:
            status = client.request("GET", "/health").status
    except Unavailable as error:
        raise Unavailable(f"The gateway does not answer: {error.__cause__}") from error
    if status != 200:
        raise Unavailable(f"The gateway answers {status}")


def make_secrets(folder: Path) -> None:
    for name in _GENERATED:
        secret(folder, name, 0o644)  # PostgreSQL reads its own as another user.


def secret(folder: Path, name: str, mode: int) -> str:
    """Generated on first use."""
    try:
        if not (path := folder / name).exists() or not path.read_text().strip():
            folder.mkdir(parents=True, exist_ok=True)
            (partial := folder / f".{name}").touch(mode)
            partial.chmod(mode)
            partial.write_text(secrets.token_hex(32))
            partial.replace(path)
        return path.read_text().strip()
    except OSError as error:
        raise StartupError(f"Cannot keep a secret in {folder}: {error.strerror}") from error
