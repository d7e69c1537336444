"""Turning a request that names stored items into an ordinary one, and storing its reply."""

import asyncio
import json
import secrets
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from agentmem_gateway.clients import store
from agentmem_gateway.clients.features import Features
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.responses.reading import fetch
from agentmem_gateway.wire.json_body import check_size, member, parse_json
from agentmem_gateway.wire.responses.items import is_reference
from agentmem_gateway.wire.responses.reply import CLOSING
from agentmem_gateway.wire.responses.wire import RESPONSES
from agentmem_kv.errors import InvalidRequest, NotFound, Unavailable
from agentmem_kv.internal.v1 import responses_pb2 as pb
from agentmem_kv.text import JsonObject, dump_json, encode, shorten

_PREVIOUS = "previous_response_id"


@dataclass
class Expanded:
    """A request with its whole history."""

    body: JsonObject
    # What the reply says of itself, whatever the engine says. Empty unless the request is about storing.
    names: JsonObject
    # That of the previous response.
    conversation_id: bytes = b""

    def named(self, payload: JsonObject) -> JsonObject:
        """A whole reply, or an event."""
        if self.names and isinstance(payload.get("response"), dict):
            return payload | {"response": payload["response"] | self.names}
        return payload | self.names if "output" in payload and "type" not in payload else payload


class Keeper:
    def __init__(self, features: Features) -> None:
        self._store = features

    async def expand(self, caller: Caller, body: Any) -> Expanded:
        if not isinstance(body, dict):
            raise InvalidRequest("The request body must be a JSON object")
        if member(body, "background", bool):
            raise InvalidRequest(
                "'background' is not supported: a reply is made only while its request is open",
                param="background",
            )
        previous, asked = member(body, _PREVIOUS, str), member(body, "store", bool)
        # The protocol stores by default, but a mode that stores nothing does so only if it is asked to.
        is_kept = bool(previous or caller.mode in ("auto", "always")) if asked is None else asked
        names = {"id": f"resp_{secrets.token_hex(24)}", "store": True} if is_kept else {}
        expanded = Expanded(body | {"store": False} if asked else body, names)
        if previous or (isinstance(body.get("input"), list) and any(map(is_reference, body["input"]))):
            own = [] if body.get("input") is None else body["input"]
            RESPONSES.read_request(body | {"input": own})  # An error names its place in what the client sent.
            history, room = list[JsonObject](), _Room()
            if previous:
                found = await fetch(self._store, caller, previous, _PREVIOUS)
                history, expanded.conversation_id = room.read(found.items), found.conversation_id
                names[_PREVIOUS] = previous
            items = history + await self._resolved(caller, _as_items(own), room)
            expanded.body = {key: value for key, value in expanded.body.items() if key != _PREVIOUS}
            expanded.body["input"] = items
        return expanded

    async def for_passing(self, caller: Caller, content: bytes) -> bytes:
        """For a request that passes through. No id reaches the engine's store, which has no owners."""
        expanded = await self.expand(caller, body := parse_json(content))
        return content if expanded.body is body else dump_json(expanded.body).encode()

    async def _resolved(self, caller: Caller, items: list[JsonObject], room: "_Room") -> list[JsonObject]:
        ids = {at: encode(str(item.get("id"))) for at, item in enumerate(items) if is_reference(item)}
        if not ids:
            return items
        found = await self._store.perform(caller.actor, pb.ItemQuery(ids=ids.values()), pb.StoredResponse)
        by_id, resolved = {item.id: item for item in found.items}, list(items)
        for at, id_ in ids.items():
            if id_ not in by_id:
                name = shorten(str(items[at].get("id")), 80)
                raise NotFound(f"There is no item {name!a}", param=f"input[{at}].id")
            (resolved[at],) = room.read([by_id[id_]])
        return resolved

    async def keeping(
        self,
        caller: Caller,
        expanded: Expanded,
        payloads: AsyncGenerator[JsonObject, None],
        conversation_id: Callable[[], bytes],
        degraded: Degraded,
    ) -> AsyncGenerator[JsonObject, None]:
        """The reply is stored before the client has its end. If that fails, it says `store: false`."""
        async with aclosing(payloads):
            async for payload in payloads:
                reply = payload.get("response") if payload.get("type") in CLOSING else payload
                if expanded.names.get("store") and isinstance(reply, dict) and "output" in reply:
                    stored = await asyncio.to_thread(_stored, expanded, reply)
                    stored.conversation_id = (
                        conversation_id() or expanded.conversation_id or secrets.token_bytes(32)
                    )
                    try:
                        if store.PART in degraded:
                            raise Unavailable("The request has waited for the store already")
                        await self._store.perform(caller.actor, stored, pb.StoredResponse)
                    except Unavailable:
                        degraded.add(store.PART)
                        expanded.names["store"] = False
                yield payload


class _Room:
    """A short request must not grow past the limit of a long one."""

    def __init__(self) -> None:
        self._size_bytes = 0

    def read(self, items: Sequence[pb.StoredItem]) -> list[JsonObject]:
        self._size_bytes += sum(len(item.json) for item in items)
        check_size(self._size_bytes)
        return [json.loads(item.json) for item in items]


def _as_items(given: str | list[JsonObject]) -> list[JsonObject]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _stored(expanded: Expanded, reply: JsonObject) -> pb.StoredResponse:
    given, output = _as_items(expanded.body["input"]), reply["output"] or []
    return pb.StoredResponse(
        id=expanded.names["id"],
        body=dump_json(reply | expanded.names | {"output": []}).encode(),
        items=[
            pb.StoredItem(id=encode(str(item.get("id") or "")), json=dump_json(item).encode())
            for item in (*given, *output)
        ],
        input_count=len(given),
    )
