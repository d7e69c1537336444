"""What the inspector page shows, put together from the log, the DAG and the monitor."""

import asyncio
import json
import re
from contextlib import suppress

from agentmem_gateway.caller import Caller
from agentmem_gateway.conversation import latest_fold
from agentmem_gateway.journal import Journal
from agentmem_gateway.messages import REASONING_FIELDS, calls_of, media_of, text_of
from agentmem_gateway.monitor import Monitor
from agentmem_gateway.protobuf import plain
from agentmem_gateway.recall_tool import NAME as RECALL_NAME
from agentmem_gateway.rendering import Rendering
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.references import ANY_REFERENCE
from agentmem_kv.text import JsonObject, shorten

_REQUEST_ID = re.compile(r"[0-9a-f]{24}")
_SHOWN_CHARS = 20_000
_LISTED_REQUESTS = 200
_POINTS = 60


class Inspection:
    def __init__(self, journal: Journal, monitor: Monitor, trace_url: str) -> None:
        self._journal, self._monitor, self._trace_url = journal, monitor, trace_url

    async def overview(self, caller: Caller, since_ms: int, until_ms: int) -> JsonObject:
        step_ms = max(1, -(-(until_ms - since_ms) // _POINTS))
        since_ms -= since_ms % step_ms  # Else requests would hop between bars as the page refreshes.
        listing = await self._journal.list(
            pb.ListRequestsRequest(
                tenant=caller.tenant, limit=_LISTED_REQUESTS, since_ms=since_ms, step_ms=step_ms
            )
        )
        return {
            "tenant": caller.tenant,
            "since_ms": since_ms,
            "until_ms": until_ms,
            "step_ms": step_ms,
            "series": [plain(each) for each in listing.series],
            "requests": [self._summary(each) for each in listing.requests],
        }

    async def request(self, caller: Caller, request_id: str) -> JsonObject:
        if not _REQUEST_ID.fullmatch(request_id):
            raise NotFound(f"There is no request {shorten(request_id, 80)!r}")
        found = await self._journal.get(caller.tenant, request_id)
        summary = self._summary(found.request)
        # An id that a client chose may be another tenant's too.
        own = [each["response_id"] for each in summary["rounds"] if request_id in each["response_id"]]
        with suppress(Unavailable):
            blocks = await self._monitor.blocks(own) if own else {}
            for each in summary["rounds"]:
                if held := blocks.get(each["response_id"]):
                    each["peak_blocks"] = held.peak_blocks
        return summary | (await asyncio.to_thread(_text, found) if found.request.detail_json else {})

    def _summary(self, entry: pb.LoggedRequest) -> JsonObject:
        figures = plain(
            entry, "id", "started_ms", "duration_ms", "engine_ms", "tokens_before", "tokens_after"
        )
        summary: JsonObject = (
            figures | plain(entry, "prompt_tokens", "cached_tokens") | json.loads(entry.summary_json)
        )
        if summary.pop("traced"):
            summary["trace_url"] = self._trace_url.replace("{trace_id}", summary["trace_id"])
        return summary | {"conversation": entry.conversation_id[:4].hex()}


def _text(found: pb.GetRequestResponse) -> JsonObject:
    detail: JsonObject = json.loads(found.request.detail_json)
    path = [Rendering.from_bytes(node.rendering) for node in found.path]
    others = [Rendering.from_bytes(node.rendering) for node in found.others]
    heads = json.loads(found.head or "{}")
    return detail | {
        "head": {side: [_message(each) for each in messages] for side, messages in heads.items()},
        "steps": _steps(path),
        "steps_missing": bool(found.path) and found.path[0].id != found.request.conversation_id,
        "hidden": [_message(each) for each in detail["hidden"]],
        "reply": detail["reply"] and _message(detail["reply"]),
        "nodes": [
            {
                "id": node.id[:8].hex(),
                "parent": node.parent_id[:8].hex(),
                "role": rendering.messages[rendering.own_index]["role"],
                "changed": len(rendering.messages) > 1 or bool(rendering.quoted),
                "on_path": position < len(path) or node.id.hex() == detail["reply_id"],
            }
            for position, (node, rendering) in enumerate(
                zip([*found.path, *found.others], path + others, strict=True)
            )
        ],
    }


def _steps(path: list[Rendering]) -> list[JsonObject]:
    steps, fold = [_step(each) for each in path], latest_fold(path)
    for position, step in enumerate(steps):
        if position < fold.cut:
            opening = fold.opening if position == fold.cut - 1 else []
            step |= {
                "seen": [_message(each) for each in opening],
                "tokens_after": fold.opening_tokens,
                "folded": True,
            }
        elif stand_in := fold.stand_ins.get(position):
            step |= {"seen": [_message(stand_in.message)], "tokens_after": stand_in.tokens, "folded": True}
    return steps


def _step(rendering: Rendering) -> JsonObject:
    """The DAG holds what the model saw. What the client sent is worked back from that."""
    seen = [_message(each) for each in rendering.messages]
    sent = dict(seen[rendering.own_index])
    if sent["role"] == "tool" and rendering.shown:
        sent |= {"text": "", "original": rendering.shown[0].reference}
    elif sent["role"] == "assistant":
        sent["text"] = "".join(
            each["text"] for each in seen[: rendering.own_index + 1] if each["role"] == "assistant"
        )
        added = {each.get("tool_call_id") for each in rendering.messages[rendering.own_index + 1 :]}
        sent["calls"] = [
            each | {"expanded": bool(rendering.shown and ANY_REFERENCE.search(each["arguments"]))}
            for each in sent["calls"]
            if not (each["id"] in added and each["name"].startswith(RECALL_NAME))
        ]
    for position, each in enumerate(seen):
        each["added"] = position != rendering.own_index
    return {
        "sent": sent,
        "seen": seen,
        "tokens_before": rendering.tokens_before,
        "tokens_after": rendering.tokens_after,
    }


def _message(message: JsonObject) -> JsonObject:
    media = "".join(f"\n[{part.get('type')}]" for part in media_of(message))
    reasoning = next((message[key] for key in REASONING_FIELDS if isinstance(message.get(key), str)), "")
    return {
        "role": message["role"],
        "text": _clipped(text_of(message)) + media,
        "reasoning": _clipped(reasoning),
        "calls": [
            {"id": call.id, "name": call.name, "arguments": _clipped(call.arguments)}
            for call in calls_of(message)
        ],
    }


def _clipped(text: str) -> str:
    rest = len(text) - _SHOWN_CHARS
    return text if rest <= 0 else f"{text[:_SHOWN_CHARS]}\n… and {rest:,} more characters"
