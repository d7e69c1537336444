"""Fetching and deleting a stored response, and listing its input."""

import hashlib
import json
import re
from collections.abc import Awaitable
from typing import TypeVar

from agentmem_gateway.clients.features import Features
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_choice, check_range, refuse
from agentmem_gateway.wire.responses.items import is_message
from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1 import responses_pb2 as pb
from agentmem_kv.text import JsonObject, shorten

T = TypeVar("T")
_ID = re.compile("resp_[0-9a-f]{48}")
_MOST_LISTED = 100


async def fetch(store: Features, caller: Caller, id_: str, param: str = "id") -> pb.StoredResponse:
    query = pb.ResponseQuery(id=_checked(id_, param))
    return await _or_missing(store.perform(caller.actor, query, pb.StoredResponse), id_, param)


class Responses:
    def __init__(self, store: Features) -> None:
        self._store = store

    async def get(self, caller: Caller, id_: str) -> JsonObject:
        found = await fetch(self._store, caller, id_)
        reply: JsonObject = json.loads(found.body)
        return reply | {"output": [json.loads(item.json) for item in found.items[found.input_count :]]}

    async def delete(self, caller: Caller, id_: str) -> JsonObject:
        deletion = pb.ResponseDeletion(id=_checked(id_, "id"))
        await _or_missing(self._store.perform(caller.actor, deletion, pb.StoredResponse), id_, "id")
        return {"id": id_, "object": "response", "deleted": True}

    async def input_items(self, caller: Caller, id_: str, order: str, after: str, limit: int) -> JsonObject:
        check_choice("order", order, ("asc", "desc"))
        check_range("limit", limit, 1, _MOST_LISTED)
        found, taken = await fetch(self._store, caller, id_), set[str]()
        items = [_listed(item.json, at, taken) for at, item in enumerate(found.items[: found.input_count])]
        items = items if order == "asc" else items[::-1]
        ids = [item["id"] for item in items]
        if after and after not in ids:
            refuse("after", f"must be the id of an item of this response, not {shorten(after, 80)!a}")
        start = ids.index(after) + 1 if after else 0
        page = items[start : start + limit]
        ends = {"first_id": page[0]["id"] if page else None, "last_id": page[-1]["id"] if page else None}
        return {"object": "list", "data": page, **ends, "has_more": start + limit < len(items)}


def _listed(text: bytes, position: int, taken: set[str]) -> JsonObject:
    """In the list, each item has a type and an id of its own, and a message's content is a list."""
    item: JsonObject = json.loads(text)
    if not isinstance(item.get("id"), str) or item["id"] in taken:
        item["id"] = f"item_{hashlib.sha256(b'%d %s' % (position, text)).hexdigest()[:32]}"
    taken.add(item["id"])
    if is_message(item):
        item |= {"type": "message", "status": item.get("status") or "completed"}
        if isinstance(words := item.get("content"), str):
            kind = (
                {"type": "output_text", "annotations": []}
                if item["role"] == "assistant"
                else {"type": "input_text"}
            )
            item["content"] = [{**kind, "text": words}]
    return item


def _checked(id_: str, param: str) -> str:
    if not _ID.fullmatch(id_):
        raise _missing(id_, param)
    return id_


async def _or_missing(answer: Awaitable[T], id_: str, param: str) -> T:
    try:
        return await answer
    except NotFound as error:
        raise _missing(id_, param) from error


def _missing(id_: str, param: str) -> NotFound:
    """Another owner's response is as unknown as one that never was."""
    return NotFound(
        f"There is no response {shorten(id_, 80)!a} of this owner. It is not stored, or has been deleted",
        param=param,
    )
