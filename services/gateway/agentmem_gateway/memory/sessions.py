"""Memory for a session that does not pass through the gateway: its hooks or its transcript tell of it."""

import hashlib
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_choice, check_name, check_range, refuse
from agentmem_gateway.conversation.history import make_query
from agentmem_gateway.memory.capture import Capture
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.episodes import SOURCES, Batch, Said
from agentmem_gateway.memory.pins import Pins
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.message import Message
from agentmem_kv import memories, times, tool_words
from agentmem_kv.echoes import is_quotation
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest, Style
from agentmem_kv.redaction import without_spans
from agentmem_kv.settings import Settings
from agentmem_kv.text import decode, dump_json, valid
from agentmem_kv.v1.memory_pb2 import ListMemoriesRequest, ListMemoriesResponse, Memory, SearchMemoriesRequest
from agentmem_kv.v1.session_pb2 import (
    MakeCapturesPrivateRequest,
    MakeCapturesPrivateResponse,
    ObservedMessage,
    ObserveRequest,
    ObserveResponse,
)

_MOMENTS = ("start", "prompt", "edit", "compact")
_MESSAGES = 1000
_LATEST_MS = 253_402_300_799_000
_HITS = 12
_CHANGE_TIMEOUT_S = 3600.0
# The share of `memory_budget` for the start of a session, and for a file's history.
_START_SHARE, _EDIT_SHARE = 0.5, 0.25
_SMALLEST_TOKENS = 150


class Sessions:
    def __init__(
        self,
        settings: Settings,
        client: MemoryClient,
        pins: Pins,
        capture: Capture,
        style: Callable[[int], Awaitable[Style]],
    ) -> None:
        self._settings, self._client, self._pins = settings, client, pins
        self._capture, self._style = capture, style

    async def observe(self, caller: Caller, request: ObserveRequest) -> ObserveResponse:
        request.scope, request.source = request.scope or caller.scope.name, request.source or "hook"
        _check(request)
        visibility = (
            request.private * memories.PRIVATE or caller.scope.visibility or request.shared * memories.SHARED
        )
        scope = replace(caller.scope, name=request.scope, session=request.session, visibility=visibility)
        caller = replace(caller, scope=scope)
        injected = self._capture.injected.get((caller.tenant, caller.owner, request.session)) or []
        if request.moment == "prompt":
            request.seen.extend(memory_id for text in injected for memory_id in memories.quoted_ids(text))
        response = ObserveResponse()
        # The search comes first, so that it does not find the prompt itself.
        if request.moment:
            await self._add_context(caller, request, response)
        if request.messages:
            response.captured, response.episodes[:] = await self._capture.store(
                _batch(caller, request, [*injected, self._pins.text_for(caller)])
            )
        return response

    async def make_captures_private(
        self, caller: Caller, request: MakeCapturesPrivateRequest
    ) -> MakeCapturesPrivateResponse:
        check_name("scope", request.scope)
        if request.all_owners:
            caller.require_admin()
        await self._capture.flush_for(caller.tenant)
        return await self._client.store.perform(
            caller.actor, request, MakeCapturesPrivateResponse, _CHANGE_TIMEOUT_S
        )

    async def _add_context(self, caller: Caller, request: ObserveRequest, response: ObserveResponse) -> None:
        budget_tokens = self._settings.memory_budget
        seen = [*request.seen, *self._pins.ids_for(caller)]
        texts = []
        scopes, is_start = caller.scope.searched, request.moment in ("start", "compact")
        if is_start and not request.has_pins:
            texts.append(self._pins.text_for(caller))
        for scope in scopes if request.moment != "edit" else scopes[:1]:
            search = SearchMemoriesRequest(
                scope=scope,
                query=make_query(without_spans(request.subject)).question,
                limit=_HITS,
                recency=self._settings.memory_recency,
            )
            find = FindMemoriesRequest(actor=caller.actor, search=search, unasked=True, without_ids=seen)
            share = {"start": _START_SHARE, "edit": _EDIT_SHARE}.get(request.moment, 1) / len(scopes)
            if request.moment == "compact":
                del find.without_ids[:]
                find.ids.extend(reversed(request.seen))
            if is_start:
                find.search.query = b"?"
                find.ids[:] = dict.fromkeys(
                    [*_profiles(caller, scope), *find.ids, *await self._latest(caller, scope)]
                )
            elif request.moment == "edit":
                find.ids.extend(await self._about_file(find, request.subject))
            if find.ids or (request.moment == "prompt" and search.query):
                find.style.CopyFrom(await self._style(max(int(budget_tokens * share), _SMALLEST_TOKENS)))
                found = await self._client.find(find)
                texts.append(valid(decode(found.text)))
                response.quoted.extend(map(memories.id_of, found.quoted))
        response.context = "\n".join(filter(None, texts))

    async def _latest(self, caller: Caller, scope: str) -> list[str]:
        query = ListMemoriesRequest(scope=scope, limit=_HITS)
        query.filter.kinds.extend(("fact", "procedure", "summary"))
        page = await self._client.store.perform(caller.actor, query, ListMemoriesResponse)
        # A profile has the derived facts that matter.
        return [
            memory.id
            for memory in page.memories
            if not (memory.derived_from and memory.kind == "fact") and not memory.pinned_for
        ]

    async def _about_file(self, find: FindMemoriesRequest, path: str) -> list[str]:
        """The memories that name it, the latest first. A read only repeats what the agent has before it."""
        if not (name := posixpath.basename(path).encode()):
            return []
        about = FindMemoriesRequest(actor=find.actor, without_ids=find.without_ids)
        about.search.scope, about.search.query = find.search.scope, path[-200:].encode()
        about.search.limit, about.search.per_session = 3 * _HITS, _HITS
        about.search.streams.append("lexical")
        found = (hit.memory for hit in (await self._client.find(about)).hits)
        named = [memory for memory in found if name in memory.text and not _is_read(memory)]
        return [memory.id for memory in sorted(named[:_HITS], key=lambda memory: -memory.time_ms)]


def _is_read(memory: Memory) -> bool:
    tool = memories.split_result(memory)[0].partition("(")[0]
    return memories.is_tool_result(memory) and tool_words.opens(tool)


def _profiles(caller: Caller, scope: str) -> list[str]:
    return [memories.derived_id("profile", scope, caller.owner), memories.derived_id("profile", scope)]


def _check(request: ObserveRequest) -> None:
    for name in ("scope", "session"):
        check_name(name, getattr(request, name), required=True)
    check_choice("source", request.source, SOURCES[1:])
    check_choice("moment", request.moment or _MOMENTS[0], _MOMENTS)
    for name in ("messages", "earlier", "seen"):
        if len(getattr(request, name)) > _MESSAGES:
            refuse(name, f"has more than the limit of {_MESSAGES:,} items")
    for message in request.messages:
        check_choice("role", message.role, ("user", "assistant", "tool"))
        check_range("time_ms", message.time_ms, 0, _LATEST_MS)


def _message(observed: ObservedMessage) -> Message:
    if observed.role == "tool":
        return CHAT.make_result(observed.call_id, observed.text)
    role = observed.role if observed.role in ("user", "assistant") else "system"
    return CHAT.make_text(role, observed.text)


def _hash(*parts: object) -> bytes:
    return hashlib.sha256(dump_json(parts).encode()).digest()


def _batch(caller: Caller, request: ObserveRequest, shown: Sequence[str]) -> Batch:
    """The session stands for a conversation, and each message for a node, although neither is stored."""
    conversation_id, said = _hash(caller.tenant, caller.owner, request.session), []
    for observed in request.messages:
        made = CHAT.make_call(observed.call_id, observed.tool or "unknown", observed.arguments)
        call = made.calls[0] if observed.role == "tool" else None
        node_id = _hash(conversation_id.hex(), observed.time_ms, observed.call_id, observed.text[:1000])
        said.append(
            Said(
                _message(observed),
                node_id,
                call,
                is_latest=request.source == "hook",
                time_ms=observed.time_ms,
                is_interim=observed.interim,
                changed_files=observed.changed_files,
            )
        )
    every: Sequence[ObservedMessage] = [*request.earlier, *request.messages]
    quotations = [
        one.text for one in every if one.role == "context" or (one.role == "tool" and is_quotation(one.text))
    ]
    question = next((one.text for one in reversed(every) if one.role == "user"), "")
    now_ms = times.now_ms()
    return Batch(
        caller,
        conversation_id,
        request.session,
        now_ms,
        said,
        [*map(_message, every)],
        question,
        [*quotations, *shown],
        (),
        request.source,
    )
