"""A gateway without keys trusts whoever reaches it, so it serves only this machine's own programs."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from agentmem_kv.errors import Forbidden, StartupError
from agentmem_kv.settings import Settings
from agentmem_kv.text import shorten

# Nobody can register a public name under these domains, nor a name without a dot.
_PRIVATE_DOMAINS = (".localhost", ".internal")


def check_listening(settings: Settings, *, has_keys: bool) -> None:
    host = settings.published_host or settings.host
    if not (has_keys or settings.allow_anonymous or _is_loopback(host)):
        raise StartupError(
            f"On {host}, anyone who reaches the gateway could read and delete all that it stores."
            " Set AGENTMEM_API_KEYS, or AGENTMEM_ALLOW_ANONYMOUS=true if the network is trusted"
        )


def check_web_origin(headers: Mapping[str, str], *, any_host: bool) -> None:
    """Any web page can make a browser call a local port, even under the page's own host name."""
    check_same_origin(headers, "Without API keys, requests")
    if not any_host and not _is_private(host := headers.get("host", "")):
        raise Forbidden(
            f"Without API keys, requests for the host {shorten(host, 100)!r} are refused."
            " Set AGENTMEM_API_KEYS or AGENTMEM_ALLOW_ANONYMOUS"
        )


def check_same_origin(headers: Mapping[str, str], what: str) -> None:
    origin = headers.get("origin")
    if origin is not None and origin.lower().partition("://")[2] != headers.get("host", "").lower():
        raise Forbidden(f"{what} from the web origin {shorten(origin, 100)!r} are refused")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host.lower() == "localhost"


def _is_private(host_and_port: str) -> bool:
    try:
        name = urlsplit(f"//{host_and_port}").hostname or ""
    except ValueError:
        return False
    return "." not in name or name.endswith(_PRIVATE_DOMAINS) or _address(name) is not None
