"""Streamed chat replies. Text goes to the client at once; calls, finish reasons and usage wait."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentmem_gateway.wire.chat.messages import write_call
from agentmem_gateway.wire.chat.reply import NAMING_KEYS, PER_TOKEN_KEYS, read_reply, write_reply
from agentmem_gateway.wire.errors import read_payload
from agentmem_gateway.wire.protocol import Relay, StreamReader
from agentmem_gateway.wire.reply import Reply, Report
from agentmem_gateway.wire.sse import Event
from agentmem_gateway.wire.unparsed import TextGate
from agentmem_kv.errors import EngineUnreachable
from agentmem_kv.text import JsonObject, dump_json

DONE = b"[DONE]"


class ChunkReader(StreamReader):
    def __init__(self) -> None:
        self._complete = self._has_calls = False

    def read(self, event: Event) -> JsonObject | None:
        data = event.data.strip()
        if data == DONE and not self._has_calls:
            # Text without a finish reason is taken as whole. A call without one may have been cut off.
            self._complete = True
        if data in (DONE, b""):
            return None
        chunk = read_payload(data)
        for choice in chunk.get("choices") or ():
            self._complete |= bool(choice.get("finish_reason"))
            self._has_calls |= bool((choice.get("delta") or {}).get("tool_calls"))
        return chunk

    def check_complete(self) -> None:
        if not self._complete:
            raise EngineUnreachable("The engine's stream ended before its reply did")


@dataclass
class _GrowingChoice:
    """One choice of one round, as far as its chunks have come."""

    gate: TextGate
    texts: dict[str, list[str]] = field(default_factory=dict)
    calls: dict[Any, JsonObject] = field(default_factory=dict)
    # The members of the chunks that were held back: the finish reason, and any that we do not know.
    held: JsonObject = field(default_factory=dict)

    def add_call(self, delta: JsonObject) -> None:
        key = delta.get("index")
        if key is None:  # Some engines do not number their calls. A new id then starts a new call.
            key = delta.get("id") or next(reversed(self.calls), 0)
        earlier = self.calls.get(key)
        if earlier and earlier["id"] and delta.get("id") not in (None, "", earlier["id"]):
            # Other engines give every call the number 0. The finished call moves to a key of its own.
            self.calls = {
                (position, "done") if call is earlier else old_key: call
                for position, (old_key, call) in enumerate(self.calls.items())
            }
        call = self.calls.setdefault(key, write_call("", "", ""))
        call |= {name: value for name, value in delta.items() if value and name not in ("index", "function")}
        function = call["function"]
        for name, value in (delta.get("function") or {}).items():
            if value is None:
                continue
            if name == "arguments" or (name == "name" and value != function["name"]):
                function[name] += value if isinstance(value, str) else dump_json(value)
            else:
                function[name] = value

    def hold(self, choice: JsonObject, *, forwarded: bool) -> None:
        for name, value in choice.items():
            if name == "delta" or (name in PER_TOKEN_KEYS and forwarded):
                continue
            earlier = self.held.get(name)
            if name in PER_TOKEN_KEYS:
                self.held[name] = _joined(earlier, value)
            elif value is not None or earlier is None:
                self.held[name] = value

    def whole(self, index: int) -> JsonObject:
        message: JsonObject = {"role": "assistant", "content": None}
        message |= {name: "".join(pieces) for name, pieces in self.texts.items()}
        if self.calls:
            message["tool_calls"] = list(self.calls.values())
        return self.held | {"index": index, "message": message}


def _joined(first: Any, second: Any) -> Any:
    """Joins two runs of log probabilities, or of token ids."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {name: _joined(first.get(name), second.get(name)) for name in first | second}
    return first + second if isinstance(first, list) else second


class StreamRelay(Relay):
    def __init__(self, options: JsonObject, hidden_tool: str) -> None:
        """`options` are the client's `stream_options`."""
        self._options, self._hidden_tool = options, hidden_tool
        # Chunks that only give the role wait for content. Until then, an error can still have its status.
        self._waiting: list[JsonObject] = []
        self._has_begun = False
        self._identity: JsonObject = {}
        # The members that every chunk has.
        self._named: JsonObject = {}
        # The choices whose role the client has been told, in this round or an earlier one.
        self._opened: set[int] = set()
        self.start_round()

    def start_round(self) -> None:
        self._choices: dict[int, _GrowingChoice] = {}
        self._envelope: JsonObject = {}
        self._usage: JsonObject | None = None

    def add(self, payload: JsonObject) -> Sequence[JsonObject]:
        self._identity = self._identity or {key: payload[key] for key in NAMING_KEYS if key in payload}
        self._usage = payload.get("usage") or self._usage
        choices = [shown for choice in payload.get("choices") or () if (shown := self._add_choice(choice))]
        if not choices and (payload.get("choices") or payload.get("usage")):
            self._envelope |= _envelope(payload)
            return ()
        self._named |= {key: payload[key] for key in ("id", "object", "created", "model") if key in payload}
        self._envelope |= {key: payload[key] for key in self._named if key in payload}
        chunk = _envelope(payload) | {"choices": choices}
        if self._options.get("continuous_usage_stats") and payload.get("usage"):
            chunk["usage"] = payload["usage"]
        self._waiting.append(chunk | self._identity)
        is_content = any(
            value for choice in choices for name, value in choice["delta"].items() if name != "role"
        )
        return self._released() if is_content or self._has_begun or not choices else ()

    def _released(self) -> list[JsonObject]:
        chunks, self._waiting, self._has_begun = self._waiting, [], True
        return chunks

    def keep_alive(self) -> Sequence[JsonObject]:
        if not self._opened:
            return ()
        choices = [{"index": min(self._opened), "delta": {}, "finish_reason": None}]
        return self._released() or [self._named | self._identity | {"choices": choices}]

    def _add_choice(self, choice: JsonObject) -> JsonObject | None:
        """Returns what the client may see of this choice now."""
        index = choice.get("index") or 0
        if (growing := self._choices.get(index)) is None:
            growing = self._choices[index] = _GrowingChoice(TextGate(self._hidden_tool))
        delta = dict(choice.get("delta") or {})
        calls = delta.pop("tool_calls", None) or ()
        for call in calls:
            growing.add_call(call)
        delta.pop("role", None)
        for name, value in delta.items():
            if isinstance(value, str) and value:
                growing.texts.setdefault(name, []).append(value)
        if isinstance(delta.get("content"), str):
            delta["content"] = growing.gate.add(delta["content"])
        if choice.get("finish_reason") and (rest := growing.gate.end()):
            delta["content"] = (delta.get("content") or "") + rest
        if index not in self._opened:
            self._opened.add(index)
            delta = {"role": "assistant"} | delta
        ending = bool(calls or choice.get("finish_reason"))
        forwarded = any(delta.values())
        if forwarded and not growing.calls:
            # Tokens that came without text might have spelled a hidden call. Text has followed, so they go.
            waiting = {name: growing.held.pop(name) for name in PER_TOKEN_KEYS if growing.held.get(name)}
            choice = choice | {name: _joined(tokens, choice.get(name)) for name, tokens in waiting.items()}
        if ending or not forwarded:
            growing.hold(choice, forwarded=forwarded)
        return choice | {"delta": delta, "finish_reason": None} if forwarded else None

    def end_round(self) -> Reply:
        choices = [self._choices[index].whole(index) for index in sorted(self._choices)]
        return read_reply(self._envelope | {"choices": choices, "usage": self._usage})

    def finish(self, reply: Reply, report: Report) -> Sequence[JsonObject]:
        completion = write_reply(reply, report) | self._identity
        envelope = _envelope(completion)
        if report.degraded:  # The headers were sent long ago, so the closing chunks must say it.
            envelope["agentmem"] = {"degraded": list(report.degraded)}
        # A stream may end without a finish reason.
        rests = ((index, growing.gate.end()) for index, growing in self._choices.items())
        choices: list[JsonObject] = [
            {"index": index, "delta": {"content": rest}, "finish_reason": None}
            for index, rest in rests
            if rest
        ]
        for choice in completion["choices"]:
            for position, call in enumerate(choice["message"].get("tool_calls") or ()):
                delta = {"tool_calls": [{"index": position} | call]}
                choices.append({"index": choice["index"], "delta": delta, "finish_reason": None})
            choices.append({key: value for key, value in choice.items() if key != "message"} | {"delta": {}})
        chunks = [envelope | {"choices": [choice]} for choice in choices]
        if self._options.get("include_usage") and completion.get("usage"):
            chunks.append(envelope | {"choices": [], "usage": completion["usage"]})
        return [*self._released(), *chunks]


def _envelope(payload: JsonObject) -> JsonObject:
    return {key: value for key, value in payload.items() if key not in ("choices", "usage")}
