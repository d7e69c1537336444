"""Claiming an action, and ending that claim. Only the holder of a token that has not expired can."""

import hmac

import sqlalchemy as sa

from agentmem_kv import teamwork
from agentmem_kv.errors import Conflict, Forbidden, InvalidRequest, NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.internal.v1.teamwork_pb2 import WebhookCall
from agentmem_kv.memories import iso_time
from agentmem_kv.v1 import teamwork_pb2 as api
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import actions
from agentmem_segment_store.teamwork import board, planning
from agentmem_segment_store.teamwork.team import check_owner, turn


def claim(database: Database, actor: Actor, request: api.ClaimActionRequest) -> api.ClaimActionResponse:
    with turn(database, actor, request.scope) as team:
        due_ms = board.pass_due(team)
        ready = board.select(team).where(board.with_status(teamwork.READY, team.now_ms))
        if request.id:
            if (action := board.get(team, request.id)).status != teamwork.READY:
                raise _refusal(action)
        elif row := team.connection.execute(
            ready.order_by(actions.c.priority.desc(), actions.c.seq).limit(1)
        ).first():
            action = board.read(team, row)
        else:
            claimed = board.with_status(teamwork.CLAIMED, team.now_ms)
            expiry_ms = team.connection.scalar(
                sa.select(sa.func.min(actions.c.expires_ms)).filter_by(**team.own).where(claimed)
            )
            return api.ClaimActionResponse(
                due_in_ms=min(filter(None, (due_ms, expiry_ms)), default=team.now_ms) - team.now_ms
            )
        action.status, action.holder, action.holder_owner = teamwork.CLAIMED, request.agent, actor.owner
        action.token, action.expires_ms = team.next_number(), team.expiry(request.ttl_seconds)
        action.claims += 1
        board.save(team, action)
        return api.ClaimActionResponse(action=action)


def renew(database: Database, actor: Actor, request: api.RenewActionRequest) -> api.RenewActionResponse:
    with board.opened(database, actor, request.scope, request.id) as (team, action):
        _check_holder(actor, action, request.token)
        if team.expiry(request.ttl_seconds) < action.expires_ms:
            team.announce()  # Whoever waits must look sooner.
        action.expires_ms = team.expiry(request.ttl_seconds)
        board.save(team, action)
        return api.RenewActionResponse(action=action)


def release(database: Database, actor: Actor, request: api.ReleaseActionRequest) -> api.ReleaseActionResponse:
    with board.opened(database, actor, request.scope, request.id) as (team, action):
        _check_holder(actor, action, request.token)
        planning.reopen(team, action)
        return api.ReleaseActionResponse(action=board.shown(team, action))


def complete(
    database: Database, actor: Actor, request: api.CompleteActionRequest
) -> api.CompleteActionResponse:
    status = teamwork.FAILED if request.failed else teamwork.DONE
    with board.opened(database, actor, request.scope, request.id) as (team, action):
        if action.checkpoint and not actor.admin:
            raise Forbidden(f"Only an admin key can pass the checkpoint {action.title!r}")
        if (action.status, action.token) != (status, request.token):
            if not action.checkpoint:
                _check_holder(actor, action, request.token)
            elif action.status == teamwork.WAITING:
                action.holder, action.holder_owner = request.agent, actor.owner
            else:
                raise _refusal(action)
            action.result = request.result
            board.end(team, action, status)
        return api.CompleteActionResponse(action=board.shown(team, action))


def pass_webhook(database: Database, actor: Actor, request: WebhookCall) -> api.CompleteActionResponse:
    """A call that comes early is kept: the checkpoint then passes as soon as nothing blocks it."""
    with board.opened(database, actor, "", request.id) as (team, action):
        if not hmac.compare_digest(action.webhook.encode(), request.path.encode()):
            raise NotFound(f"There is no action {request.id!r}")
        if action.status in (teamwork.WAITING, teamwork.BLOCKED) and action.checkpoint == teamwork.WEBHOOK:
            action.checkpoint, action.holder = teamwork.TIME, teamwork.WEBHOOK
            action.at = iso_time(team.now_ms)
            board.save(team, action)
            board.pass_due(team)
        return api.CompleteActionResponse()


def _check_holder(actor: Actor, action: api.Action, token: int) -> None:
    if not token:
        raise InvalidRequest("'token' is required. A claim gives it", param="token")
    if action.status != teamwork.CLAIMED or action.token != token:
        raise _refusal(action, "That claim has expired or ended. ")
    check_owner(actor, action.holder_owner)


def _refusal(action: api.Action, lead: str = "") -> Conflict:
    holder = f" by {action.holder!r}" * bool(
        action.holder and action.status in (teamwork.CLAIMED, *teamwork.ENDED)
    )
    return Conflict(f"{lead}The action {action.title!r} is {action.status}{holder}")
