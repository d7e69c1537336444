"""One transaction on a scope. These take turns, so its numbers rise in the order of commits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from agentmem_kv import teamwork
from agentmem_kv.errors import Forbidden
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import hashed
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import team_scopes


@dataclass(frozen=True)
class Team:
    database: Database
    connection: sa.Connection
    actor: Actor
    scope: str
    # On the database's clock, read once the turn has come.
    now_ms: int

    @property
    def own(self) -> dict[str, Any]:
        """Selects the scope's rows."""
        return {"tenant": self.actor.tenant, "scope_id": hashed(self.scope)}

    def named(self, *name: str) -> dict[str, Any]:
        return self.own | {"name_id": hashed(*name)}

    def next_number(self) -> int:
        raised = team_scopes.update().filter_by(**self.own).values(seq=team_scopes.c.seq + 1)
        if (number := self.connection.scalar(raised.returning(team_scopes.c.seq))) is None:
            self.connection.execute(team_scopes.insert().values(**self.own, name=self.scope.encode(), seq=1))
        return number or 1

    def expiry(self, ttl_seconds: float) -> int:
        return self.now_ms + round(1000 * ttl_seconds)

    def announce(self) -> None:
        self.database.announce(self.connection, teamwork.topic(self.actor.tenant, self.scope))


@contextmanager
def turn(database: Database, actor: Actor, scope: str, *, durable: bool = True) -> Iterator[Team]:
    with database.write(actor.tenant, durable=durable, keys=[f"team {scope}"]) as connection:
        yield Team(database, connection, actor, scope, database.clock_ms(connection))


def check_owner(actor: Actor, holder_owner: str) -> None:
    """Tokens are small numbers, so a model can hit on another's by mistake."""
    if actor.owner != holder_owner and not actor.admin:
        raise Forbidden(f"That token was given to a key of {holder_owner!r}", param="token")
