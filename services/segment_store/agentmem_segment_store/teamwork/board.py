"""A scope's actions: reading and writing their rows, and what follows when one ends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from agentmem_kv import teamwork, times
from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1.teamwork_pb2 import Action
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import action_needs, actions
from agentmem_segment_store.teamwork.team import Team, turn

OPEN = "open"
IS_BLOCKED = sa.exists().where(
    action_needs.c.tenant == actions.c.tenant, action_needs.c.action_id == actions.c.id
)


def with_status(status: str, now_ms: int) -> sa.ColumnElement[bool]:
    if status in teamwork.ENDED:
        return actions.c.state == status
    is_free, is_work = sa.and_(~IS_BLOCKED, actions.c.expires_ms <= now_ms), actions.c.checkpoint == ""
    conditions = {
        teamwork.BLOCKED: IS_BLOCKED,
        teamwork.CLAIMED: actions.c.expires_ms > now_ms,
        teamwork.READY: sa.and_(is_work, is_free),
        teamwork.WAITING: sa.and_(~is_work, is_free),
    }
    return sa.and_(actions.c.state == OPEN, conditions[status])


def select(team: Team) -> sa.Select[bytes, str, bool, int]:
    return sa.select(actions.c.body, actions.c.state, IS_BLOCKED, actions.c.seq).filter_by(**team.own)


def read(team: Team, row: sa.Row[bytes, str, bool, int]) -> Action:
    """With its token and its webhook, which `shown` takes out."""
    body, state, is_blocked, _ = row
    action = Action.FromString(body)
    if state != OPEN:
        action.status = state
    elif is_blocked or action.expires_ms > team.now_ms:
        action.status = teamwork.BLOCKED if is_blocked else teamwork.CLAIMED
    else:
        action.status = teamwork.WAITING if action.checkpoint else teamwork.READY
    return action


def by_ids(team: Team, ids: Sequence[str]) -> dict[str, Action]:
    rows = (
        row
        for some in batches(ids)
        for row in team.connection.execute(select(team).where(actions.c.id.in_(some)))
    )
    return {action.id: action for action in (read(team, row) for row in rows)}


def get(team: Team, id_or_key: str) -> Action:
    if not (found := by_ids(team, [teamwork.action_id(team.scope, id_or_key)])):
        raise NotFound(f"There is no action {id_or_key!r} in the scope {team.scope!r}", param="id")
    return found.popitem()[1]


def shown(team: Team, action: Action) -> Action:
    action.ClearField("token")
    if action.owner != team.actor.owner and not team.actor.admin:
        action.webhook = ""
    return action


def columns(action: Action) -> dict[str, object]:
    state = action.status if action.status in teamwork.ENDED else OPEN
    own = {name: getattr(action, name) for name in ("checkpoint", "priority", "expires_ms", "ended_ms")}
    return own | {"state": state, "body": action.SerializeToString()}


def save(team: Team, action: Action) -> None:
    team.connection.execute(actions.update().filter_by(**team.own, id=action.id).values(columns(action)))


def end(team: Team, action: Action, status: str, ended_ms: int = 0) -> None:
    action.status, action.ended_ms, action.expires_ms = status, ended_ms or team.now_ms, 0
    save(team, action)
    if status == teamwork.DONE:
        team.connection.execute(action_needs.delete().filter_by(tenant=team.actor.tenant, after_id=action.id))
        team.announce()


def pass_due(team: Team) -> int | None:
    """Ends the time checkpoints that are due. Returns when the next one is."""
    waiting = select(team).where(actions.c.state == OPEN, actions.c.checkpoint == teamwork.TIME, ~IS_BLOCKED)
    while True:
        checkpoints = [read(team, row) for row in team.connection.execute(waiting)]
        timed = [(_due_ms(team, checkpoint), checkpoint) for checkpoint in checkpoints]
        if not (due := [pair for pair in timed if pair[0] <= team.now_ms]):
            return min((due_ms for due_ms, _ in timed), default=None)
        for due_ms, checkpoint in due:
            end(team, checkpoint, teamwork.DONE, due_ms)


def _due_ms(team: Team, checkpoint: Action) -> int:
    free_ms = max(
        [checkpoint.created_ms, *(earlier.ended_ms for earlier in by_ids(team, checkpoint.after).values())]
    )
    return max(
        free_ms + round(1000 * checkpoint.delay_seconds),
        times.time_ms(checkpoint.at) if checkpoint.at else 0,
    )


@contextmanager
def opened(
    database: Database, actor: Actor, scope: str, id_or_key: str, *, durable: bool = True
) -> Iterator[tuple[Team, Action]]:
    """An id needs no scope."""
    if not scope:
        with database.read() as connection:
            known = sa.select(actions.c.body).filter_by(
                tenant=actor.tenant, id=teamwork.action_id("", id_or_key)
            )
            if (body := connection.scalar(known)) is None:
                raise NotFound(f"There is no action {id_or_key!r}", param="id")
        scope = Action.FromString(body).scope
    with turn(database, actor, scope, durable=durable) as team:
        pass_due(team)
        yield team, get(team, id_or_key)
