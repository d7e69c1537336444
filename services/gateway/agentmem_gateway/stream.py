"""Streamed replies: what may go to the client at once, and what the whole round amounts to."""

from dataclasses import dataclass, field
from typing import Any

from agentmem_kv.text import JsonObject, dump_json

# Members that describe one chunk's tokens, and so must not be repeated on another.
_PER_TOKEN = ("logprobs", "token_ids")
_NOT_ENVELOPE = ("choices", "usage")


@dataclass
class _Choice:
    texts: dict[str, list[str]] = field(default_factory=dict)
    calls: dict[Any, JsonObject] = field(default_factory=dict)
    # What came with the chunks that were held back: the finish reason, and members unknown to us.
    held: JsonObject = field(default_factory=dict)

    def add_call(self, delta: JsonObject) -> None:
        key = delta.get("index")
        if key is None:  # Some engines number no calls: a new id starts one.
            key = delta.get("id") or next(reversed(self.calls), 0)
        earlier = self.calls.get(key)
        if earlier and earlier["id"] and delta.get("id") not in (None, "", earlier["id"]):
            # Others give every call the number 0.
            self.calls = {
                (at, "done") if each is earlier else name: each
                for at, (name, each) in enumerate(self.calls.items())
            }
        call = self.calls.setdefault(
            key, {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
        )
        call |= {name: value for name, value in delta.items() if value and name not in ("index", "function")}
        function = call["function"]
        for name, value in (delta.get("function") or {}).items():
            if name == "arguments" or (name == "name" and value != function["name"]):
                function[name] += (
                    value if isinstance(value, str) else "" if value is None else dump_json(value)
                )
            elif value is not None:
                function[name] = value

    def hold(self, choice: JsonObject, *, forwarded: bool) -> None:
        for name, value in choice.items():
            if name == "delta" or (name in _PER_TOKEN and forwarded):
                continue
            earlier = self.held.get(name)
            if name in _PER_TOKEN:
                self.held[name] = joined(earlier, value)
            elif value is not None or earlier is None:
                self.held[name] = value

    def whole(self, index: int) -> JsonObject:
        message = {"role": "assistant", "content": None} | {
            name: "".join(pieces) for name, pieces in self.texts.items()
        }
        if self.calls:
            return self.held | {
                "index": index,
                "message": message | {"tool_calls": list(self.calls.values())},
            }
        return self.held | {"index": index, "message": message}


def joined(first: Any, second: Any) -> Any:
    """Two runs of log probabilities, or of token ids, as one."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {name: joined(first.get(name), second.get(name)) for name in first | second}
    return first + second if isinstance(first, list) else second


class StreamedRound:
    """Text is passed on as it comes. Calls, the finish reason and usage wait for the round's end."""

    def __init__(self, opened: set[int], *, running_usage: bool) -> None:
        # The choices whose role the client has been told, in this round or an earlier one.
        self._opened = opened
        self._running_usage = running_usage
        self._choices: dict[int, _Choice] = {}
        self._envelope: JsonObject = {}
        self._usage: JsonObject | None = None

    def add(self, chunk: JsonObject) -> JsonObject | None:
        """Returns what the client may see of this chunk now."""
        self._usage = chunk.get("usage") or self._usage
        envelope = {name: value for name, value in chunk.items() if name not in _NOT_ENVELOPE}
        choices = [visible for choice in chunk.get("choices") or () if (visible := self._add_choice(choice))]
        if not choices and (chunk.get("choices") or chunk.get("usage")):
            self._envelope |= envelope
            return None
        self._envelope |= {
            name: chunk[name] for name in ("id", "object", "created", "model") if name in chunk
        }
        usage = {"usage": chunk["usage"]} if self._running_usage and chunk.get("usage") else {}
        return envelope | {"choices": choices} | usage

    def _add_choice(self, choice: JsonObject) -> JsonObject | None:
        index = choice.get("index") or 0
        state = self._choices.setdefault(index, _Choice())
        delta = dict(choice.get("delta") or {})
        calls = delta.pop("tool_calls", None) or ()
        for call in calls:
            state.add_call(call)
        delta.pop("role", None)
        for name, value in delta.items():
            if isinstance(value, str) and value:
                state.texts.setdefault(name, []).append(value)
        if index not in self._opened:
            self._opened.add(index)
            delta = {"role": "assistant"} | delta
        ending = bool(calls or choice.get("finish_reason"))
        forwarded = any(delta.values())
        if forwarded and not state.calls:
            # Tokens that came without text may spell a hidden call, so they wait for text to follow.
            waiting = {name: state.held.pop(name) for name in _PER_TOKEN if state.held.get(name)}
            choice = choice | {name: joined(each, choice.get(name)) for name, each in waiting.items()}
        if ending or not forwarded:
            state.hold(choice, forwarded=forwarded)
        return choice | {"delta": delta, "finish_reason": None} if forwarded else None

    def completion(self) -> JsonObject:
        """The round in the shape of an unstreamed reply."""
        choices = [self._choices[index].whole(index) for index in sorted(self._choices)]
        return self._envelope | {"choices": choices, "usage": self._usage}


def closing_chunks(completion: JsonObject, *, with_usage: bool) -> list[JsonObject]:
    """The chunks that end a stream whose text has been sent: calls, finish reasons, usage."""
    envelope = {name: value for name, value in completion.items() if name not in _NOT_ENVELOPE}
    choices = []
    for choice in completion["choices"]:
        for position, call in enumerate(choice["message"].get("tool_calls") or ()):
            delta = {"tool_calls": [{"index": position} | call]}
            choices.append({"index": choice["index"], "delta": delta, "finish_reason": None})
        choices.append({name: value for name, value in choice.items() if name != "message"} | {"delta": {}})
    chunks = [envelope | {"choices": [choice]} for choice in choices]
    if with_usage and completion.get("usage"):
        chunks.append(envelope | {"choices": [], "usage": completion["usage"]})
    return chunks
