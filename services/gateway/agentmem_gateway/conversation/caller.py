"""Who is calling, and what they asked for in their headers."""

from collections.abc import Mapping
from dataclasses import dataclass

from agentmem_kv.errors import Forbidden
from agentmem_kv.settings import Mode

# The names of the parts that failed while one request was served. The client is told them.
Degraded = set[str]


@dataclass(frozen=True)
class Scope:
    """The memories that a request uses. A request without a scope's name uses none."""

    name: str = ""
    session: str = ""
    private: bool = False
    inject: bool = False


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

    def require_admin(self) -> None:
        if not self.admin:
            raise Forbidden("This operation needs an admin key")
