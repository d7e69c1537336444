"""Finding a tenant's stuck actions and orphaned data, and mending them when asked."""

from collections.abc import Iterator

import sqlalchemy as sa

from agentmem_kv import teamwork
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1.asset_pb2 import Loadout
from agentmem_kv.v1.teamwork_pb2 import Problem, RunCheckupRequest, RunCheckupResponse
from agentmem_segment_store import schema
from agentmem_segment_store.assets import rows
from agentmem_segment_store.assets.writing import changing
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import action_needs, actions, asset_files, asset_versions, loadouts
from agentmem_segment_store.teamwork import board, planning
from agentmem_segment_store.teamwork.team import Team, turn

_MOST_CLAIMS = 5
_LISTED = 1000


def run(database: Database, actor: Actor, request: RunCheckupRequest) -> RunCheckupResponse:
    problems = list[Problem]()
    with database.read() as connection:
        scopes = connection.scalars(sa.select(schema.team_scopes.c.name).filter_by(tenant=actor.tenant)).all()
    for scope in scopes:
        with turn(database, actor, scope.decode(), durable=request.mend) as team:
            problems += (
                Problem(scope=team.scope, problem=what, remedy=how)
                for what, how in _stuck(team, request.mend)
            )
    with changing(database, actor, durable=request.mend) as connection:
        problems += _unused_files(connection, actor, request.mend)
        problems += _broken_loadouts(connection, actor, request.mend)
    return RunCheckupResponse(problems=problems[:_LISTED])


def _stuck(team: Team, mend: bool) -> Iterator[tuple[str, str]]:
    board.pass_due(team)
    lapsed = board.select(team).where(
        board.with_status(teamwork.READY, team.now_ms), actions.c.expires_ms > 0
    )
    for action in [board.read(team, row) for row in team.connection.execute(lapsed)]:
        if action.claims >= _MOST_CLAIMS:
            yield f"{action.title!r} was claimed {action.claims} times, and never ended", "mark it as failed"
            if mend:
                board.end(team, action, teamwork.FAILED)
        else:
            yield (
                f"{action.holder!r} let its claim on {action.title!r} expire, and no agent has taken over",
                "clear the claim",
            )
            if mend:
                planning.reopen(team, action)
    dead = board.select(team).where(actions.c.state.in_((teamwork.FAILED, teamwork.CANCELLED)))
    for earlier in (causes := [board.read(team, row) for row in team.connection.execute(dead)]):
        waiting = sa.select(action_needs.c.action_id).filter_by(tenant=team.actor.tenant, after_id=earlier.id)
        stuck = [
            one
            for one in board.by_ids(team, team.connection.scalars(waiting).all()).values()
            if one.status == teamwork.BLOCKED
        ]
        # What an agent may have failed at by chance gets another try. A person's refusal stands.
        is_retried = (
            earlier.status == teamwork.FAILED and not earlier.checkpoint and earlier.claims < _MOST_CLAIMS
        )
        for later in stuck:
            remedy = (
                f"reopen {earlier.title!r}" if is_retried else f"cancel {later.title!r}, and what waits on it"
            )
            yield f"{later.title!r} waits on {earlier.title!r}, which is {earlier.status}", remedy
            if mend and is_retried:
                planning.reopen(team, earlier)
            elif mend:
                board.end(team, later, teamwork.CANCELLED)
                causes.append(later)


def _unused_files(connection: sa.Connection, actor: Actor, mend: bool) -> Iterator[Problem]:
    """An upload that is under way only sends them again."""
    for row in map(
        rows.Row.of, connection.execute(sa.select(*rows.COLUMNS).filter_by(tenant=actor.tenant)).all()
    ):
        asset, unused = row.asset, set(connection.scalars(sa.select(asset_files.c.key).filter_by(**row.own)))
        versions = connection.scalars(sa.select(asset_versions.c.version).filter_by(**row.own)).all()
        for version in versions:
            if unused:
                unused -= {file.sha256 for file in rows.manifest_of(connection, row, version).files}
        if not versions:
            yield Problem(
                scope=asset.scope,
                problem=f"The upload of {asset.name!r} was never finished",
                remedy="delete it",
            )
            if mend:
                connection.execute(schema.assets.delete().filter_by(tenant=actor.tenant, id=asset.id))
        elif unused:
            problem = f"{asset.name!r} holds {len(unused):,} files that are in none of its versions"
            yield Problem(scope=asset.scope, problem=problem, remedy="delete them")
            for some in batches(sorted(unused)) if mend else ():
                connection.execute(
                    asset_files.delete().filter_by(**row.own).where(asset_files.c.key.in_(some))
                )


def _broken_loadouts(connection: sa.Connection, actor: Actor, mend: bool) -> Iterator[Problem]:
    bodies = connection.scalars(sa.select(loadouts.c.body).filter_by(tenant=actor.tenant)).all()
    for loadout in map(Loadout.FromString, bodies):
        owner = Actor(tenant=actor.tenant, owner=loadout.owner)
        for bound in [
            bound for bound in loadout.assets if not rows.find(connection, owner, bound.scope, bound.name)
        ]:
            problem = f"The loadout of {loadout.owner!r} binds {bound.name!r}, which is gone or private"
            yield Problem(scope=bound.scope, problem=problem, remedy="unbind it")
            if mend:
                loadout.assets.remove(bound)
                own = loadouts.update().filter_by(tenant=actor.tenant, owner=loadout.owner.encode())
                connection.execute(own.values(body=loadout.SerializeToString(), stamp=rows.new_stamp()))
