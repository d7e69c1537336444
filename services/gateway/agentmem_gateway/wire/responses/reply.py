"""Reading the engine's replies in the Responses protocol, and writing the client's, streamed or not."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentmem_gateway.wire.protocol import Relay
from agentmem_gateway.wire.reply import Choice, Reply, Report, Usage, token_count
from agentmem_gateway.wire.responses.items import STREAMED_CALLS, is_call, is_message, read_message, words_of
from agentmem_gateway.wire.unparsed import TextGate, visible_text
from agentmem_kv.errors import EngineUnreachable
from agentmem_kv.text import JsonObject

_OPENING = ("response.created", "response.queued", "response.in_progress")
CLOSING = ("response.completed", "response.incomplete")
_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_TEXT_DELTA, _TEXT_DONE = "response.output_text.delta", "response.output_text.done"
# A reply repeats these members of the request, which the gateway changes.
_REPEATED = ("tools", "instructions", "max_output_tokens")
# The members that every reply has, with their defaults.
_USUAL: JsonObject = {"model": "", "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}


def read_usage(response: JsonObject) -> Usage | None:
    if not (usage := response.get("usage")):
        return None
    return Usage(
        prompt_tokens=token_count(usage.get("input_tokens")),
        cached_tokens=token_count((usage.get("input_tokens_details") or {}).get("cached_tokens")),
        completion_tokens=token_count(usage.get("output_tokens")),
        reasoning_tokens=token_count((usage.get("output_tokens_details") or {}).get("reasoning_tokens")),
        raw=usage,
    )


def read_reply(response: JsonObject) -> Reply:
    output = response.get("output")
    if not isinstance(output, list) or not all(isinstance(item, dict) for item in output):
        raise EngineUnreachable("The engine's reply holds no output")
    choice = Choice(read_message({"items": output}), response.get("status") == "incomplete", response)
    return Reply([choice], read_usage(response), response)


def write_reply(asked: JsonObject, reply: Reply, report: Report) -> JsonObject:
    """`asked` is the client's request."""
    (choice,) = reply.choices
    written = _as_asked(reply.raw, asked) | {"output": choice.message.raw["items"]}
    if choice.cut_short and written.get("status") != "incomplete":
        written |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if last := report.last_usage:
        output_tokens = report.total("completion_tokens") or 0
        counts = {"output_tokens": output_tokens, "total_tokens": (last.prompt_tokens or 0) + output_tokens}
        written["usage"] = last.raw | counts | {"agentmem": report.as_json()}
        if (reasoning_tokens := report.total("reasoning_tokens")) is not None:
            details = last.raw.get("output_tokens_details") or {}
            written["usage"]["output_tokens_details"] = details | {"reasoning_tokens": reasoning_tokens}
    return written


def _as_asked(response: JsonObject, asked: JsonObject) -> JsonObject:
    own = {key: asked.get(key) for key in _REPEATED if key in response}
    return response | own | ({"tools": own["tools"] or []} if "tools" in own else {})


@dataclass
class _Item:
    """One item of one round."""

    raw: JsonObject
    gate: TextGate
    # Its index for the client, once the client knows of it. Until then its events wait.
    index: int | None = None
    waiting: list[JsonObject] = field(default_factory=list)
    is_done: bool = False


class StreamRelay(Relay):
    """Text and reasoning go to the client at once. Calls wait, and so do the opening events until then."""

    def __init__(self, asked: JsonObject, hidden_tool: str) -> None:
        self._asked, self._hidden_tool = asked, hidden_tool
        # The reply as the first event gave it, and the opening events that have not gone out.
        self._first: JsonObject = {}
        self._opening: list[JsonObject] = []
        self._rounds = self._sent_items = self._sent_events = 0
        self._items: dict[int, _Item] = {}
        self._response: JsonObject = {}
        self._closing, self._is_finished = "", False

    def start_round(self) -> None:
        self._items, self._response = {}, {}
        self._rounds += bool(self._first)

    def add(self, payload: JsonObject) -> Sequence[JsonObject]:
        kind = payload.get("type")
        if kind in CLOSING:
            self._response, self._closing = payload["response"], kind
        elif kind in _OPENING:
            if not self._rounds and not self._sent_events:
                self._first = self._first or _as_asked(payload["response"], self._asked)
                self._opening.append(payload | {"response": _as_asked(payload["response"], self._asked)})
        elif "output_index" in payload:
            return self._numbered(self._add_to_item(payload))
        elif not str(kind).startswith(("response.function_call", "response.custom_tool_call")):
            return self._numbered([payload])
        return ()

    def _add_to_item(self, event: JsonObject) -> list[JsonObject]:
        kind = event["type"]
        if kind in (_ADDED, _DONE):
            item = self._items.setdefault(event["output_index"], _Item({}, TextGate(self._hidden_tool)))
            item.raw, item.is_done = event["item"], kind == _DONE
        elif (known := self._items.get(event["output_index"])) is None:
            return []
        else:
            item = known
        if is_call(item.raw):
            return []
        events, has_news = self._visible(item, event) if is_message(item.raw) else ([event], True)
        item.waiting += events
        if item.index is None and has_news:
            item.index, self._sent_items = self._sent_items, self._sent_items + 1
        if item.index is None:
            return []
        events, item.waiting = item.waiting, []
        return [event | {"output_index": item.index} for event in events]

    def _visible(self, item: _Item, event: JsonObject) -> tuple[list[JsonObject], bool]:
        """A message's event without a hidden call in its text, and whether the message says anything."""
        kind = event["type"]
        if kind == _TEXT_DELTA:
            text = item.gate.add(event["delta"])
            return [event | {"delta": text}] if text else [], bool(text)
        if kind == _TEXT_DONE:
            rest, text = item.gate.end(), visible_text(event["text"], self._hidden_tool)
            delta = {key: value for key, value in event.items() if key != "text"} | {"type": _TEXT_DELTA}
            return [*([delta | {"delta": rest}] if rest else []), event | {"text": text}], bool(text)
        if kind == _DONE and isinstance(content := item.raw.get("content"), list):
            shown = item.raw | {"content": list(map(self._visible_part, content))}
            return [event | {"item": shown}], bool(words_of({"items": [shown]}))
        return [event | {"part": self._visible_part(event["part"])} if "part" in event else event], False

    def _visible_part(self, part: JsonObject) -> JsonObject:
        return part | {"text": visible_text(part["text"], self._hidden_tool)} if part.get("text") else part

    def _numbered(self, events: list[JsonObject]) -> list[JsonObject]:
        if not events:
            return []
        events, self._opening = [*self._opening, *events], []
        first, self._sent_events = self._sent_events, self._sent_events + len(events)
        return [event | {"sequence_number": number} for number, event in enumerate(events, first)]

    def keep_alive(self) -> Sequence[JsonObject]:
        """Codex counts neither comments nor unknown events as a sign of life."""
        if self._is_finished:  # The last event has its number, and waits only for the reply to be stored.
            return ()
        if not self._first:  # The engine has not begun, so the reply gets its name here.
            names = {
                "id": f"resp_{secrets.token_hex(16)}",
                "created_at": int(time.time()),
                "object": "response",
            }
            asked = {key: self._asked.get(key, usual) for key, usual in _USUAL.items()}
            self._first = names | asked | {"status": "in_progress", "output": []}
            self._opening = [{"type": "response.created", "response": self._first}]
        return self._numbered([{"type": "response.in_progress", "response": self._first}])

    def end_round(self) -> Reply:
        # The client has seen the streamed items. The closing event may spell them another way.
        streamed = [item.raw for item in self._items.values() if item.is_done]
        is_all = streamed and len(streamed) == len(self._items)
        return read_reply(self._response | ({"output": streamed} if is_all else {}))

    def finish(self, reply: Reply, report: Report) -> Sequence[JsonObject]:
        message, events = reply.choices[0].message, list[JsonObject]()
        unsent = [*words_of(message.raw)[self._sent_items :], *(call.raw for call in message.calls)]
        for index, item in enumerate(unsent, self._sent_items):
            events += [event | {"output_index": index} for event in _events_of(item)]
        names = {key: self._first[key] for key in ("id", "created_at") if key in self._first}
        written = write_reply(self._asked, reply, report) | names
        is_cut_here = written.get("status") != self._response.get("status")
        closing = {"type": "response.incomplete" if is_cut_here else self._closing, "response": written}
        self._is_finished = True
        return self._numbered([*events, closing])


def _events_of(item: JsonObject) -> list[JsonObject]:
    if item.get("type") not in STREAMED_CALLS:
        return [{"type": _ADDED, "item": item}, {"type": _DONE, "item": item}]
    member = "arguments" if item["type"] == "function_call" else "input"
    kind, about = f"response.{item['type']}_{member}", {"item_id": item.get("id") or ""}
    return [
        {"type": _ADDED, "item": item | {member: "", "status": "in_progress"}},
        {"type": f"{kind}.delta", **about, "delta": item.get(member) or ""},
        {"type": f"{kind}.done", **about, "name": item.get("name"), member: item.get(member) or ""},
        {"type": _DONE, "item": item},
    ]
