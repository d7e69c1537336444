"""Leases on names. A token is the scope's next number, so it is higher than any before it."""

import sqlalchemy as sa

from agentmem_kv.errors import Conflict
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1 import teamwork_pb2 as api
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import leases
from agentmem_segment_store.teamwork.team import Team, check_owner, turn

_LISTED = 1000


def take(database: Database, actor: Actor, request: api.TakeLeaseRequest) -> api.TakeLeaseResponse:
    """If another agent holds the name, that lease comes back, without its token."""
    with turn(database, actor, request.scope) as team:
        team.connection.execute(
            leases.delete().filter_by(**team.own).where(leases.c.expires_ms <= team.now_ms)
        )
        held = _held(team, request.name)
        # Callers that give no name cannot be told apart, so none of them is the holder.
        if held and not (request.agent and (held.holder, held.holder_owner) == (request.agent, actor.owner)):
            held.ClearField("token")
            return api.TakeLeaseResponse(lease=held)
        lease = api.Lease(
            scope=team.scope,
            name=request.name,
            holder=request.agent,
            holder_owner=actor.owner,
            token=team.next_number(),
        )
        return api.TakeLeaseResponse(lease=_extended(team, lease, request.ttl_seconds))


def renew(database: Database, actor: Actor, request: api.RenewLeaseRequest) -> api.RenewLeaseResponse:
    with turn(database, actor, request.scope) as team:
        if (held := _held(team, request.name)) is None or held.token != request.token:
            raise _lost(request.name, held)
        check_owner(actor, held.holder_owner)
        return api.RenewLeaseResponse(lease=_extended(team, held, request.ttl_seconds))


def release(database: Database, actor: Actor, request: api.ReleaseLeaseRequest) -> api.ReleaseLeaseResponse:
    with turn(database, actor, request.scope) as team:
        if held := _held(team, request.name):
            if held.token != request.token:
                raise _lost(request.name, held)
            check_owner(actor, held.holder_owner)
        team.connection.execute(leases.delete().filter_by(**team.named(request.name)))
    return api.ReleaseLeaseResponse()


def listing(database: Database, actor: Actor, request: api.ListLeasesRequest) -> api.ListLeasesResponse:
    with turn(database, actor, request.scope, durable=False) as team:
        holding = sa.select(leases.c.body).filter_by(**team.own).where(leases.c.expires_ms > team.now_ms)
        bodies = team.connection.scalars(holding.order_by(leases.c.expires_ms).limit(_LISTED))
        found = api.ListLeasesResponse(leases=map(api.Lease.FromString, bodies))
    for lease in found.leases:
        lease.ClearField("token")
    return found


def _held(team: Team, name: str) -> api.Lease | None:
    holding = sa.select(leases.c.body).filter_by(**team.named(name)).where(leases.c.expires_ms > team.now_ms)
    return api.Lease.FromString(body) if (body := team.connection.scalar(holding)) else None


def _extended(team: Team, lease: api.Lease, ttl_seconds: float) -> api.Lease:
    lease.expires_ms = team.expiry(ttl_seconds)
    row = team.named(lease.name) | {"body": lease.SerializeToString(), "expires_ms": lease.expires_ms}
    team.database.insert(team.connection, leases, [row], replace=True)
    return lease


def _lost(name: str, held: api.Lease | None) -> Conflict:
    return Conflict(
        f"That lease on {name!r} has expired or ended" + (f", and {held.holder!r} holds it" if held else "")
    )
