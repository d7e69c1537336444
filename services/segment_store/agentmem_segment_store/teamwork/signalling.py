"""Signals, their receipts, and the store's part of the feed."""

from collections.abc import Iterator

import sqlalchemy as sa

from agentmem_kv.errors import Forbidden, NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import ID, hashed
from agentmem_kv.v1 import teamwork_pb2 as api
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import actions, receipts, signals, team_scopes
from agentmem_segment_store.teamwork import board
from agentmem_segment_store.teamwork.team import Team, turn

_SCANNED = 200
_PAGE_BYTES = 2_000_000


def send(database: Database, actor: Actor, request: api.SendSignalRequest) -> api.SendSignalResponse:
    signal = request.signal
    with turn(database, actor, signal.scope) as team:
        if known := _find(team.connection, actor, signal.id):
            return api.SendSignalResponse(signal=known)
        if answered := _find(team.connection, actor, signal.thread):
            signal.thread = answered.thread
        signal.thread, signal.owner = signal.thread or signal.id, actor.owner
        signal.cursor, signal.time_ms = team.next_number(), team.now_ms
        row = {
            "id": signal.id,
            "seq": signal.cursor,
            "time_ms": signal.time_ms,
            "body": signal.SerializeToString(),
        }
        team.connection.execute(signals.insert(), team.own | row)
        team.announce()
    return api.SendSignalResponse(signal=signal)


def read(database: Database, actor: Actor, request: api.ReadSignalsRequest) -> api.ReadSignalsResponse:
    own, size_bytes = {"tenant": actor.tenant, "scope_id": hashed(request.scope)}, 0
    with database.read() as connection:
        reader = own | {"name_id": hashed(actor.owner, request.agent)}
        receipt = connection.scalar(sa.select(receipts.c.seq).filter_by(**reader)) or 0
        # A cursor that the scope has not reached, as after a restore, must not hide what is sent next.
        latest = connection.scalar(sa.select(team_scopes.c.seq).filter_by(**own)) or 0
        start = min(max(request.cursor, receipt) if request.unread else request.cursor, latest)
        found = api.ReadSignalsResponse(cursor=start)
        later = sa.select(signals.c.body).filter_by(**own).order_by(signals.c.seq)
        while len(found.signals) < request.limit and size_bytes < _PAGE_BYTES:
            if not (
                bodies := connection.scalars(later.where(signals.c.seq > found.cursor).limit(_SCANNED)).all()
            ):
                break
            for signal in map(api.Signal.FromString, bodies):
                if len(found.signals) < request.limit:
                    found.cursor = signal.cursor
                    if _is_wanted(signal, actor, request):
                        found.signals.append(signal)
                        size_bytes += len(signal.text)
    if request.agent and not request.thread and (seq := found.cursor if request.unread else start) > receipt:
        body = api.Receipt(agent=request.agent, owner=actor.owner).SerializeToString()
        with database.write(actor.tenant) as connection:
            database.insert(connection, receipts, [reader | {"seq": seq, "body": body}])
            connection.execute(
                receipts.update().filter_by(**reader).where(receipts.c.seq < seq).values(seq=seq)
            )
    return found


def _may_see(signal: api.Signal, actor: Actor) -> bool:
    return not signal.HasField("to_owner") or actor.owner in (signal.owner, signal.to_owner) or actor.admin


def _is_for(signal: api.Signal, agent: str, owner: str) -> bool:
    is_named = signal.to in ("", agent) and (not signal.HasField("to_owner") or signal.to_owner == owner)
    return is_named and (signal.agent, signal.owner) != (agent, owner)


def _is_wanted(signal: api.Signal, actor: Actor, request: api.ReadSignalsRequest) -> bool:
    if request.thread and signal.thread != request.thread:
        return False
    is_own = bool(request.thread) and (signal.agent, signal.owner) == (request.agent, actor.owner)
    return is_own or _is_for(signal, request.agent, actor.owner) if request.agent else _may_see(signal, actor)


def _find(connection: sa.Connection, actor: Actor, signal_id: str) -> api.Signal | None:
    stored = sa.select(signals.c.body).filter_by(tenant=actor.tenant, id=signal_id)
    body = ID.fullmatch(signal_id) and connection.scalar(stored)
    return signal if body and _may_see(signal := api.Signal.FromString(body), actor) else None


def _required(connection: sa.Connection, actor: Actor, signal_id: str) -> api.Signal:
    if (signal := _find(connection, actor, signal_id)) is None:
        raise NotFound(f"There is no signal {signal_id!r}", param="id")
    return signal


def get(database: Database, actor: Actor, request: api.GetSignalRequest) -> api.GetSignalResponse:
    with database.read() as connection:
        signal = _required(connection, actor, request.id)
        past = sa.select(receipts.c.body).filter_by(tenant=actor.tenant, scope_id=hashed(signal.scope))
        readers = map(api.Receipt.FromString, connection.scalars(past.where(receipts.c.seq >= signal.cursor)))
        addressed = (reader for reader in readers if _is_for(signal, reader.agent, reader.owner))
        signal.receipts.extend(sorted(addressed, key=lambda reader: (reader.owner, reader.agent)))
    return api.GetSignalResponse(signal=signal)


def delete(database: Database, actor: Actor, request: api.DeleteSignalRequest) -> api.DeleteSignalResponse:
    with database.write(actor.tenant, durable=True) as connection:
        if _required(connection, actor, request.id).owner != actor.owner and not actor.admin:
            raise Forbidden("Only its sender's owner or an admin key can delete a signal")
        connection.execute(signals.delete().filter_by(tenant=actor.tenant, id=request.id))
    return api.DeleteSignalResponse()


def feed(database: Database, actor: Actor, request: api.GetFeedRequest) -> api.GetFeedResponse:
    """The latest signals, and the latest actions that have ended. The gateway merges them with memories."""
    with turn(database, actor, request.scope, durable=False) as team:
        board.pass_due(team)
        return api.GetFeedResponse(items=_items(team, request.until_ms or team.now_ms, request.limit))


def _items(team: Team, until_ms: int, limit: int) -> Iterator[api.FeedItem]:
    sent = sa.select(signals.c.body).filter_by(**team.own).where(signals.c.time_ms <= until_ms)
    for signal in map(
        api.Signal.FromString, team.connection.scalars(sent.order_by(signals.c.seq.desc()).limit(limit)).all()
    ):
        if _may_see(signal, team.actor):
            text = f"To {signal.to}: {signal.text}" if signal.to else signal.text
            yield api.FeedItem(
                kind="signal",
                id=signal.id,
                time_ms=signal.time_ms,
                agent=signal.agent,
                owner=signal.owner,
                text=text,
            )
    ended = (
        board.select(team).where(actions.c.ended_ms.between(1, until_ms)).order_by(actions.c.ended_ms.desc())
    )
    for action in (board.read(team, row) for row in team.connection.execute(ended.limit(limit))):
        text = f"{action.title}: {action.result}" if action.result else action.title
        yield api.FeedItem(
            kind=action.status,
            id=action.id,
            time_ms=action.ended_ms,
            agent=action.holder,
            owner=action.holder_owner,
            text=text,
        )
