"""Who is calling, and what they asked for in their headers."""

from collections.abc import Mapping
from dataclasses import dataclass

from agentmem_kv.errors import Forbidden
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.settings import Mode

# The names of the parts that failed while one request was served. The client is told them.
Degraded = set[str]


@dataclass(frozen=True)
class Scope:
    """The memories that a request uses. A request without a scope's name uses none."""

    name: str = ""
    session: str = ""
    # "private" or "shared", if the request says so.
    visibility: str = ""
    inject: bool = False
    # From the owner's loadout: further scopes, which are only read, and a limit on what is injected.
    also: tuple[str, ...] = ()
    budget_tokens: int | None = None

    @property
    def searched(self) -> list[str]:
        return [*dict.fromkeys(filter(None, (self.name, *self.also)))]


@dataclass(frozen=True)
class Caller:
    request_id: str
    tenant: str
    owner: str
    admin: bool
    mode: Mode
    scope: Scope
    # The client's headers that go on to the engine.
    engine_headers: Mapping[str, str]
    # Whether the agent makes this request for itself, such as for a title.
    is_aside: bool = False
    # What the inspector calls the key: its owner, or else its place in the list.
    key_name: str = ""
    # From the owner's loadout: the model that replaces the one a request names.
    model: str = ""
    # Also from the loadout. 0 is no limit.
    daily_tokens: int = 0
    open_requests: int = 0
    # The agent's name, if it is a known one.
    client: str = ""
    has_key: bool = False

    @property
    def actor(self) -> Actor:
        return Actor(tenant=self.tenant, owner=self.owner, admin=self.admin)

    def require_admin(self) -> None:
        if not self.admin:
            raise Forbidden("This operation needs an admin key")
