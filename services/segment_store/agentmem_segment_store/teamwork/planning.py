"""Adding, listing and changing actions and routines."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from agentmem_kv import rights, teamwork
from agentmem_kv.errors import Conflict, Forbidden, InvalidRequest, NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1 import teamwork_pb2 as api
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import action_needs, actions, routines
from agentmem_segment_store.teamwork import board
from agentmem_segment_store.teamwork.team import Team, turn

_OPEN_ACTIONS = 10_000
_ROUTINES = 200


def create(database: Database, actor: Actor, request: api.CreateActionRequest) -> api.CreateActionResponse:
    with turn(database, actor, request.action.scope) as team:
        return api.CreateActionResponse(action=_add(team, [request.action])[0])


def _add(team: Team, new: Sequence[api.Action]) -> list[api.Action]:
    """Each has its id, and comes after those that it waits on. One that is there already stays as it is."""
    ids = [action.id for action in new]
    known = board.by_ids(team, ids)
    counted = sa.select(sa.func.count()).select_from(actions).filter_by(**team.own, state=board.OPEN)
    if (team.connection.scalar(counted) or 0) + len(new) - len(known) > _OPEN_ACTIONS:
        raise InvalidRequest(f"A scope can have at most {_OPEN_ACTIONS:,} actions that have not ended")
    for action in (action for action in new if action.id not in known):
        action.scope, action.owner, action.created_ms = team.scope, team.actor.owner, team.now_ms
        if action.checkpoint == teamwork.WEBHOOK:
            action.webhook = (
                f"/v1/webhooks/{team.actor.tenant.encode().hex()}/{action.id}/{secrets.token_hex(16)}"
            )
        names, action.after[:] = [*action.after], []
        _wait_on(team, action, names)
        row = team.own | {"id": action.id, "seq": team.next_number()} | board.columns(action)
        team.connection.execute(actions.insert(), row)
    team.announce()
    board.pass_due(team)
    stored = board.by_ids(team, ids)
    return [board.shown(team, stored[action_id]) for action_id in ids]


def _wait_on(team: Team, action: api.Action, names: Sequence[str]) -> None:
    wanted = {teamwork.action_id(team.scope, name): name for name in names}
    teamwork.in_order({action.id: wanted}, lambda _: action.title)
    found = board.by_ids(team, [*wanted])
    for missing in wanted.keys() - found.keys():
        raise InvalidRequest(
            f"'after' names {wanted[missing]!r}, which is no action of this scope", param="after"
        )
    action.after[:] = dict.fromkeys([*action.after, *wanted])
    own = {"tenant": team.actor.tenant, "action_id": action.id}
    needs = [own | {"after_id": earlier.id} for earlier in found.values() if earlier.status != teamwork.DONE]
    team.database.insert(team.connection, action_needs, needs)


def listing(database: Database, actor: Actor, request: api.ListActionsRequest) -> api.ListActionsResponse:
    with turn(database, actor, request.scope, durable=False) as team:
        board.pass_due(team)
        query = board.select(team).order_by(actions.c.seq.desc()).limit(request.limit + 1)
        if request.status:
            query = query.where(board.with_status(request.status, team.now_ms))
        rows = team.connection.execute(
            query.where(actions.c.seq < request.before) if request.before else query
        ).all()
    found = (board.shown(team, board.read(team, row)) for row in rows[: request.limit])
    return api.ListActionsResponse(actions=found, next=rows[-2].seq if len(rows) > request.limit else 0)


def get(database: Database, actor: Actor, request: api.GetActionRequest) -> api.GetActionResponse:
    with board.opened(database, actor, request.scope, request.id, durable=False) as (team, action):
        return api.GetActionResponse(action=board.shown(team, action))


def update(database: Database, actor: Actor, request: api.UpdateActionRequest) -> api.UpdateActionResponse:
    with board.opened(database, actor, request.scope, request.id) as (team, action):
        _check_change(actor, action, request)
        if action.status == teamwork.DONE or (action.status == teamwork.CLAIMED and request.after):
            raise Conflict(f"The action {action.title!r} is {action.status} already")
        for field, value in request.ListFields():
            if field.name in ("title", "description", "priority"):
                setattr(action, field.name, value)
        _stop_waiting(team, action, request.not_after)
        if request.after:
            _wait_on(team, action, request.after)
            _refuse_cycle(team)
        if request.status == teamwork.CANCELLED:
            action.holder, action.holder_owner = "", actor.owner
            board.end(team, action, teamwork.CANCELLED)
        elif request.status:
            reopen(team, action)
        else:
            board.save(team, action)
        team.announce()
        return api.UpdateActionResponse(action=board.shown(team, board.get(team, action.id)))


def _check_change(actor: Actor, action: api.Action, request: api.UpdateActionRequest | None = None) -> None:
    """Without a request, for a deletion. Whoever holds an action, or has failed at it, may open it again."""
    status = request.status if request else teamwork.CANCELLED
    if action.checkpoint == teamwork.PERSON and status == teamwork.CANCELLED and not actor.admin:
        raise Forbidden(f"Only an admin key can cancel or delete the checkpoint {action.title!r}")
    is_held = action.status in (teamwork.CLAIMED, teamwork.FAILED) and action.holder_owner == actor.owner
    given = {field.name for field, _ in request.ListFields()} if request else set()
    if status == teamwork.READY and action.status == teamwork.CLAIMED and not (is_held or actor.admin):
        raise Forbidden(
            f"The action {action.title!r} is claimed. Only its holder or an admin key can reopen it"
        )
    if not (status == teamwork.READY and is_held and given <= {"scope", "id", "status"}):
        rights.check_change(actor, action.owner, f"the action {action.title!r}")


def reopen(team: Team, action: api.Action) -> None:
    """A claim on it ends."""
    action.status, action.ended_ms, action.expires_ms, action.token = teamwork.READY, 0, 0, 0
    action.holder = action.holder_owner = ""
    board.save(team, action)
    team.announce()


def _stop_waiting(team: Team, action: api.Action, names: Sequence[str]) -> None:
    dropped = [teamwork.action_id(team.scope, name) for name in names]
    for earlier in board.by_ids(team, dropped).values():
        if earlier.checkpoint == teamwork.PERSON and not team.actor.admin:
            raise Forbidden(f"Only an admin key can take the checkpoint {earlier.title!r} out of the way")
    action.after[:] = [earlier for earlier in action.after if earlier not in dropped]
    own = action_needs.delete().filter_by(tenant=team.actor.tenant, action_id=action.id)
    for some in batches(dropped):
        team.connection.execute(own.where(action_needs.c.after_id.in_(some)))


def _refuse_cycle(team: Team) -> None:
    ids = sa.select(actions.c.id).filter_by(**team.own).where(actions.c.state != teamwork.DONE)
    needs = sa.select(*action_needs.c["action_id", "after_id"]).filter_by(tenant=team.actor.tenant)
    after = defaultdict[str, list[str]](list)
    for action_id, after_id in team.connection.execute(needs.where(action_needs.c.action_id.in_(ids))):
        after[action_id].append(after_id)
    teamwork.in_order(after, lambda action_id: board.get(team, action_id).title)


def delete(database: Database, actor: Actor, request: api.DeleteActionRequest) -> api.DeleteActionResponse:
    with board.opened(database, actor, request.scope, request.id) as (team, action):
        _check_change(actor, action)
        waiting = sa.select(action_needs.c.action_id).filter_by(tenant=actor.tenant, after_id=action.id)
        if later := team.connection.scalar(waiting.limit(1)):
            raise Conflict(f"The action {board.get(team, later).title!r} waits on it")
        team.connection.execute(action_needs.delete().filter_by(tenant=actor.tenant, action_id=action.id))
        team.connection.execute(actions.delete().filter_by(**team.own, id=action.id))
    return api.DeleteActionResponse()


def put_routine(database: Database, actor: Actor, request: api.PutRoutineRequest) -> api.PutRoutineResponse:
    with turn(database, actor, request.routine.scope) as team:
        request.routine.owner = actor.owner
        with suppress(NotFound):
            _check_routine(team, request.routine.name)
        row = team.named(request.routine.name) | {"body": request.routine.SerializeToString()}
        database.insert(team.connection, routines, [row], replace=True)
        team.next_number()  # The scope is then listed.
        if (
            team.connection.scalar(sa.select(sa.func.count()).select_from(routines).filter_by(**team.own))
            or 0
        ) > _ROUTINES:
            raise InvalidRequest(f"A scope can have at most {_ROUTINES} routines")
    return api.PutRoutineResponse(routine=request.routine)


def list_routines(
    database: Database, actor: Actor, request: api.ListRoutinesRequest
) -> api.ListRoutinesResponse:
    with turn(database, actor, request.scope, durable=False) as team:
        found = map(
            api.Routine.FromString, team.connection.scalars(sa.select(routines.c.body).filter_by(**team.own))
        )
        return api.ListRoutinesResponse(routines=sorted(found, key=lambda routine: routine.name))


def delete_routine(
    database: Database, actor: Actor, request: api.DeleteRoutineRequest
) -> api.DeleteRoutineResponse:
    with turn(database, actor, request.scope) as team:
        _check_routine(team, request.name)
        team.connection.execute(routines.delete().filter_by(**team.named(request.name)))
    return api.DeleteRoutineResponse()


def run_routine(database: Database, actor: Actor, request: api.RunRoutineRequest) -> api.RunRoutineResponse:
    with turn(database, actor, request.scope) as team:
        steps = _routine(team, request.name).actions
        for step in steps:
            step.key, step.after[:] = (
                f"{request.key}:{step.key}",
                [f"{request.key}:{key}" for key in step.after],
            )
            step.id = teamwork.action_id(team.scope, step.key)
        known = board.by_ids(team, [step.id for step in steps if step.checkpoint == teamwork.PERSON])
        for taken in (action for action in known.values() if action.checkpoint != teamwork.PERSON):
            raise Conflict(
                f"The action {taken.title!r} has the key of this run's checkpoint. Choose another key"
            )
        return api.RunRoutineResponse(actions=_add(team, steps))


def _check_routine(team: Team, name: str) -> None:
    rights.check_change(team.actor, _routine(team, name).owner, f"the routine {name!r}")


def _routine(team: Team, name: str) -> api.Routine:
    if (body := team.connection.scalar(sa.select(routines.c.body).filter_by(**team.named(name)))) is None:
        raise NotFound(f"There is no routine {name!r} in the scope {team.scope!r}", param="name")
    return api.Routine.FromString(body)
