"""The operations of teamwork. Ids are made here, so a repeated call adds nothing."""

import math
from collections.abc import Awaitable, Callable

from google.protobuf.message import Message

from agentmem_gateway.clients.features import Answer, Features
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_choice, refuse
from agentmem_gateway.teamwork import rules
from agentmem_gateway.teamwork.waiting import Waiting
from agentmem_kv import memories, teamwork
from agentmem_kv.errors import Conflict, NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.internal.v1.teamwork_pb2 import WebhookCall
from agentmem_kv.text import decode, shorten, valid
from agentmem_kv.v1 import teamwork_pb2 as api
from agentmem_kv.v1.memory_pb2 import ListMemoriesRequest, ListMemoriesResponse

_FEED_CHARS = 1000
_CHECKUP_TIMEOUT_S = 120.0
PageOfMemories = Callable[[Caller, ListMemoriesRequest], Awaitable[ListMemoriesResponse]]


def _passed_on(
    response: type[Answer], *required: str
) -> Callable[["Teamwork", Caller, Message], Awaitable[Answer]]:
    """An operation that the gateway only checks."""

    async def perform(self: "Teamwork", caller: Caller, request: Message) -> Answer:
        rules.check(caller, request, *required)
        return await self.store.perform(caller.actor, request, response)

    return perform


class Teamwork:
    def __init__(self, store: Features, waiting: Waiting, page_of_memories: PageOfMemories) -> None:
        self.store, self._waiting, self._page_of_memories = store, waiting, page_of_memories

    get_action = _passed_on(api.GetActionResponse, "id")
    delete_action = _passed_on(api.DeleteActionResponse, "id")
    renew_action = _passed_on(api.RenewActionResponse, "id", "token")
    release_action = _passed_on(api.ReleaseActionResponse, "id", "token")
    complete_action = _passed_on(api.CompleteActionResponse, "id")
    list_routines = _passed_on(api.ListRoutinesResponse, "scope")
    delete_routine = _passed_on(api.DeleteRoutineResponse, "scope", "name")
    renew_lease = _passed_on(api.RenewLeaseResponse, "scope", "name", "token")
    release_lease = _passed_on(api.ReleaseLeaseResponse, "scope", "name", "token")
    list_leases = _passed_on(api.ListLeasesResponse, "scope")
    get_signal = _passed_on(api.GetSignalResponse, "id")
    delete_signal = _passed_on(api.DeleteSignalResponse, "id")

    async def create_action(
        self, caller: Caller, request: api.CreateActionRequest
    ) -> api.CreateActionResponse:
        rules.check_action(caller, action := request.action, "scope")
        if memories.ID.fullmatch(action.key):
            refuse("key", f"must not be {memories.ID_DIGITS} hex digits, as an id is")
        action.id = teamwork.action_id(action.scope, action.key or memories.new_id())
        return await self.store.perform(caller.actor, request, api.CreateActionResponse)

    async def list_actions(self, caller: Caller, request: api.ListActionsRequest) -> api.ListActionsResponse:
        rules.check(caller, request, "scope")
        check_choice("status", request.status or teamwork.READY, teamwork.STATUSES)
        return await self.store.perform(caller.actor, request, api.ListActionsResponse)

    async def update_action(
        self, caller: Caller, request: api.UpdateActionRequest
    ) -> api.UpdateActionResponse:
        rules.check(caller, request, "id", *["title"] * request.HasField("title"))
        check_choice("status", request.status or teamwork.READY, (teamwork.READY, teamwork.CANCELLED))
        return await self.store.perform(caller.actor, request, api.UpdateActionResponse)

    async def claim_action(self, caller: Caller, request: api.ClaimActionRequest) -> api.ClaimActionResponse:
        async def attempt() -> tuple[api.ClaimActionResponse, float]:
            found = await self.store.perform(caller.actor, request, api.ClaimActionResponse)
            return found, 0 if found.HasField("action") else found.due_in_ms / 1000 or math.inf

        rules.check(caller, request, "scope")
        return await self._waiting.until(teamwork.topic(caller.tenant, request.scope), request.wait, attempt)

    async def pass_webhook(self, tenant_hex: str, action_id: str, secret: str) -> None:
        """The path is its only credential."""
        call = WebhookCall(id=valid(action_id), path=valid(f"/v1/webhooks/{tenant_hex}/{action_id}/{secret}"))
        try:
            if (tenant := bytes.fromhex(tenant_hex).decode()).isprintable() and memories.ID.fullmatch(
                action_id
            ):
                await self.store.perform(Actor(tenant=tenant), call, api.CompleteActionResponse)
                return
        except (ValueError, NotFound):
            pass
        raise NotFound("There is no such webhook")

    async def put_routine(self, caller: Caller, request: api.PutRoutineRequest) -> api.PutRoutineResponse:
        rules.check_routine(caller, request.routine)
        return await self.store.perform(caller.actor, request, api.PutRoutineResponse)

    async def run_routine(self, caller: Caller, request: api.RunRoutineRequest) -> api.RunRoutineResponse:
        rules.check(caller, request, "scope", "name")
        request.key = request.key or memories.new_id()[:12]
        return await self.store.perform(caller.actor, request, api.RunRoutineResponse)

    async def take_lease(self, caller: Caller, request: api.TakeLeaseRequest) -> api.TakeLeaseResponse:
        rules.check(caller, request, "scope", "name")
        response = await self.store.perform(caller.actor, request, api.TakeLeaseResponse)
        if not (lease := response.lease).HasField("token"):
            refusal = Conflict(
                f"{lease.holder!r} holds {lease.name!r} until {memories.iso_time(lease.expires_ms)}"
            )
            refusal.facts = {
                "holder": lease.holder,
                "holder_owner": lease.holder_owner,
                "expires_ms": lease.expires_ms,
            }
            raise refusal
        return response

    async def send_signal(self, caller: Caller, request: api.SendSignalRequest) -> api.SendSignalResponse:
        rules.check(caller, signal := request.signal, "scope", "text")
        signal.id = memories.derived_id(
            "signal", signal.scope, caller.owner, signal.agent, signal.key or memories.new_id()
        )
        del signal.receipts[:]
        return await self.store.perform(caller.actor, request, api.SendSignalResponse)

    async def read_signals(self, caller: Caller, request: api.ReadSignalsRequest) -> api.ReadSignalsResponse:
        async def attempt() -> tuple[api.ReadSignalsResponse, float]:
            found = await self.store.perform(caller.actor, request, api.ReadSignalsResponse)
            request.cursor = found.cursor
            return found, 0 if found.signals else math.inf

        rules.check(caller, request, "scope", *["agent"] * request.unread)
        return await self._waiting.until(teamwork.topic(caller.tenant, request.scope), request.wait, attempt)

    async def get_feed(self, caller: Caller, request: api.GetFeedRequest) -> api.GetFeedResponse:
        rules.check(caller, request, "scope")
        items = [*(await self.store.perform(caller.actor, request, api.GetFeedResponse)).items]
        query = ListMemoriesRequest(scope=request.scope, limit=request.limit)
        query.filter.kinds.extend(("fact", "procedure", "summary"))
        if request.until_ms:
            query.filter.until_ms = request.until_ms
        for memory in (await self._page_of_memories(caller, query)).memories:
            items.append(
                api.FeedItem(
                    kind="learned",
                    id=memory.id,
                    time_ms=memory.time_ms,
                    owner=memory.owner,
                    text=valid(decode(memory.text)),
                )
            )
        for item in items:
            item.text = shorten(item.text, _FEED_CHARS)
        return api.GetFeedResponse(items=sorted(items, key=lambda item: -item.time_ms)[: request.limit])

    async def run_checkup(self, caller: Caller, request: api.RunCheckupRequest) -> api.RunCheckupResponse:
        caller.require_admin()
        return await self.store.perform(caller.actor, request, api.RunCheckupResponse, _CHECKUP_TIMEOUT_S)
