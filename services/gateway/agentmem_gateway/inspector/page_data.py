"""What the inspector's page shows, put together from the request log, the stored nodes and the monitor."""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import asdict

from agentmem_gateway.clients.monitor import Monitor
from agentmem_gateway.conversation import recall_tool
from agentmem_gateway.conversation.conversation import latest_fold
from agentmem_gateway.conversation.stored import Rendering, read_messages
from agentmem_gateway.inspector.folds import place_opening
from agentmem_gateway.inspector.request_log import RequestLog
from agentmem_gateway.wire.message import Message
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.protobuf_json import plain
from agentmem_kv.references import ANY_REFERENCE
from agentmem_kv.text import JsonObject, decode, shorten

_REQUEST_ID = re.compile(r"[0-9a-f]{24}")
_SHOWN_CHARS = 20_000
_NOT_STORED = "[{:,} tokens. It is not stored, and this gateway does not have it any more.]"
_POINTS = 60
_FIGURES = (
    *("id", "started_ms", "duration_ms", "engine_ms"),
    *("tokens_before", "tokens_after", "prompt_tokens", "cached_tokens"),
    *("extra_rounds", "extra_prompt_tokens", "extra_uncached_tokens", "extra_written_tokens"),
)


class PageData:
    def __init__(self, log: RequestLog, monitor: Monitor, trace_url: str) -> None:
        self._log, self._monitor, self._trace_url = log, monitor, trace_url

    async def overview(self, tenant: str, since_ms: int, until_ms: int) -> JsonObject:
        step_ms = max(1, -(-(until_ms - since_ms) // _POINTS))
        # The bars start at fixed times. Otherwise requests would hop between bars as the page refreshes.
        since_ms -= since_ms % step_ms
        sums = await self._log.sum(pb.SumRequestsRequest(tenant=tenant, since_ms=since_ms, step_ms=step_ms))
        return {
            "tenant": tenant,
            "since_ms": since_ms,
            "until_ms": until_ms,
            "step_ms": step_ms,
            "series": [plain(point) for point in sums.series],
        }

    async def requests(self, query: pb.ListRequestsRequest) -> JsonObject:
        limit = query.limit
        query.limit += 1
        found = (await self._log.list(query)).requests
        return {"requests": [self._summary(entry) for entry in found[:limit]], "more": len(found) > limit}

    async def request(self, tenant: str, request_id: str) -> JsonObject:
        if not _REQUEST_ID.fullmatch(request_id):
            raise NotFound(f"There is no request {shorten(request_id, 80)!r}")
        found = await self._log.get(tenant, request_id)
        summary = self._summary(found.request)
        own = [each["response_id"] for each in summary["rounds"] if each.get("is_named_by_client") is False]
        with suppress(Unavailable):
            blocks = await self._monitor.blocks(own) if own else {}
            for round_ in summary["rounds"]:
                if held := blocks.get(round_["response_id"]):
                    round_["peak_blocks"] = held.peak_blocks
        if not found.request.detail_json:
            return summary
        detail = await asyncio.to_thread(_detail, found)
        if tokens := summary.get("per_request_tokens"):
            text = self._log.per_request_text(tenant, request_id)
            _add_per_request_text(detail, text or _NOT_STORED.format(tokens))
        return summary | detail

    def _summary(self, entry: pb.LoggedRequest) -> JsonObject:
        summary: JsonObject = plain(entry, *_FIGURES) | json.loads(entry.summary_json)
        if summary.pop("traced"):
            summary["trace_url"] = self._trace_url.replace("{trace_id}", summary["trace_id"])
        names = {
            "conversation": entry.run_id[:8].hex(),
            "run": entry.run_id.hex(),
            "key": decode(entry.key_name),
        }
        labels: JsonObject = json.loads(entry.labels or "{}")
        return summary | names | labels


def _detail(found: pb.GetRequestResponse) -> JsonObject:
    detail: JsonObject = json.loads(found.request.detail_json)
    path = [Rendering.from_bytes(node.rendering) for node in found.path]
    others = [Rendering.from_bytes(node.rendering) for node in found.others]
    heads = json.loads(found.head or "{}")
    return detail | {
        "head": {side: _stored_messages(messages) for side, messages in heads.items()},
        "steps": _steps(path),
        "steps_missing": bool(found.path) and found.path[0].id != found.request.conversation_id,
        "hidden": _stored_messages(detail["hidden"]),
        "reply": detail["reply"] and _stored_messages([detail["reply"]])[0],
        "nodes": [
            {
                "id": node.id[:8].hex(),
                "parent": node.parent_id[:8].hex(),
                "role": rendering.own.role,
                "changed": len(rendering.messages) > 1 or bool(rendering.quoted),
                "on_path": position < len(path) or node.id.hex() == detail["reply_id"],
            }
            for position, (node, rendering) in enumerate(
                zip([*found.path, *found.others], path + others, strict=True)
            )
        ],
    }


def _steps(path: list[Rendering]) -> list[JsonObject]:
    steps, fold = [_step(rendering) for rendering in path], latest_fold(path)
    cut = min(fold.cut, len(steps))
    for step in steps[:cut]:
        step |= {"seen": [], "tokens_after": None, "folded": True}
    # What the gateway wrote into the opening stands just before the next message that the opening keeps.
    position = cut - 1
    places = place_opening(fold.opening, [rendering.own for rendering in path[:cut]])
    for message, place in reversed(list(zip(fold.opening, places, strict=True))):
        position = position if place is None else place
        steps[position]["seen"].insert(0, _message(message) | {"added": place is None})
        if place is not None:
            steps[place] |= {"folded": False, "tokens_after": path[place].tokens_before}
            position = max(0, place - 1)
    for position, stand_in in fold.stand_ins.items():
        if position < len(steps):
            steps[position] |= {
                "seen": [_message(stand_in.message)],
                "tokens_after": stand_in.tokens,
                "folded": True,
            }
    return steps


def _add_per_request_text(detail: JsonObject, text: str) -> None:
    """As in the prompt, it ends the client's newest message that is not a reply."""
    seen = [*detail["head"].get("seen", ()), *(shown for step in detail["steps"] for shown in step["seen"])]
    for shown in reversed(seen):
        if shown["role"] != "assistant" and not shown.get("added"):
            shown["per_request"] = _clipped(text)
            return


def _step(rendering: Rendering) -> JsonObject:
    """A node stores only what the model saw, so what the client sent is worked out from that."""
    seen, own_index = [_message(message) for message in rendering.messages], rendering.own_index
    sent = dict(seen[own_index])
    if rendering.own.role == "tool" and rendering.shown:
        sent |= {"text": "", "original": rendering.shown[0].reference}
    elif rendering.own.role == "assistant":
        sent["text"] = "".join(
            shown["text"] for shown in seen[: own_index + 1] if shown["role"] == "assistant"
        )
        answered_here = {result.call_id for result in rendering.messages[own_index + 1 :]}
        sent["calls"] = [
            call | {"expanded": bool(rendering.shown and ANY_REFERENCE.search(call["arguments"]))}
            for call in sent["calls"]
            if not (call["id"] in answered_here and call["name"].startswith(recall_tool.NAME))
        ]
    for index, shown in enumerate(seen):
        shown["added"] = index != own_index
    return {
        "sent": sent,
        "seen": seen,
        "tokens_before": rendering.tokens_before,
        "tokens_after": rendering.tokens_after,
        **({"decision": asdict(rendering.decision)} if rendering.decision else {}),
    }


def _stored_messages(stored: list[object]) -> list[JsonObject]:
    return [_message(message) for message in read_messages(stored)]


def _message(message: Message) -> JsonObject:
    """A message in the page's own form."""
    return {
        "role": message.role,
        "text": _clipped(message.text) + "".join(f"\n[{part.kind}]" for part in message.media),
        "reasoning": _clipped(message.reasoning),
        "calls": [
            {"id": call.id, "name": call.name, "arguments": _clipped(call.arguments)}
            for call in message.calls
        ],
    }


def _clipped(text: str) -> str:
    rest = len(text) - _SHOWN_CHARS
    return text if rest <= 0 else f"{text[:_SHOWN_CHARS]}\n… and {rest:,} more characters"
