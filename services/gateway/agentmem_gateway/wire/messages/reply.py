"""Reading the engine's replies in the Messages protocol, and writing the client's, streamed or not."""

from collections.abc import Sequence

from agentmem_gateway.wire.messages.blocks import is_call, read_input, read_message
from agentmem_gateway.wire.protocol import Relay
from agentmem_gateway.wire.reply import Choice, Reply, Report, Usage, token_count
from agentmem_gateway.wire.unparsed import TextGate
from agentmem_kv.errors import EngineUnreachable
from agentmem_kv.text import JsonObject, dump_json

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# For each type of delta: its member, which is added to the block's member of the same name.
_GROWING = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def read_usage(usage: JsonObject | None) -> Usage | None:
    if not usage:
        return None
    counts = [token_count(usage.get(name)) for name in _INPUT_COUNTS]
    prompt_tokens = None if counts[0] is None else sum(filter(None, counts))
    return Usage(prompt_tokens, counts[1], token_count(usage.get("output_tokens")), None, usage)


def read_reply(raw: JsonObject) -> Reply:
    content = raw.get("content")
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise EngineUnreachable("The engine's reply holds no message")
    message = read_message({"role": "assistant", "content": content})
    return Reply(
        [Choice(message, raw.get("stop_reason") == "max_tokens", raw)], read_usage(raw.get("usage")), raw
    )


def write_reply(reply: Reply, report: Report) -> JsonObject:
    (choice,), reason = reply.choices, reply.raw.get("stop_reason")
    if choice.cut_short:
        reason = "max_tokens"
    elif choice.message.calls or reason in ("tool_use", None):
        reason = "tool_use" if choice.message.calls else "end_turn"
    written: JsonObject = reply.raw | {"content": choice.message.raw["content"], "stop_reason": reason}
    if last := report.last_usage:
        output_tokens = report.total("completion_tokens") or 0
        written["usage"] = last.raw | {"output_tokens": output_tokens, "agentmem": report.as_json()}
    return written


class StreamRelay(Relay):
    """Text and thinking go to the client at once. Calls wait, and so does the opening event until then."""

    def __init__(self, hidden_tool: str) -> None:
        self._hidden_tool = hidden_tool
        self._opening: list[JsonObject] | None = None
        # How many blocks the client has been told of, over all rounds.
        self._sent_blocks = 0
        self.start_round()

    def start_round(self) -> None:
        self._message: JsonObject = {}
        # All by the engine's index.
        self._blocks: dict[int, JsonObject] = {}
        self._gates: dict[int, TextGate] = {}
        self._indexes: dict[int, int] = {}

    def add(self, payload: JsonObject) -> Sequence[JsonObject]:
        kind = payload.get("type")
        if kind == "message_start":
            self._message = dict(payload["message"])
            self._opening = [payload] if self._opening is None else self._opening
        elif kind == "message_delta":
            counted = {
                name: count for name, count in (payload.get("usage") or {}).items() if count is not None
            }
            usage = (self._message.get("usage") or {}) | counted
            self._message |= (payload.get("delta") or {}) | {"usage": usage}
        elif kind in ("content_block_start", "content_block_delta", "content_block_stop"):
            return self._opened(self._add_to_block(payload))
        elif kind not in ("message_stop", "ping"):
            return self._opened([payload])
        return ()

    def _add_to_block(self, event: JsonObject) -> list[JsonObject]:
        index, kind = event["index"], event["type"]
        if kind == "content_block_start":
            self._blocks[index] = dict(event["content_block"])
            if self._blocks[index].get("type") == "text":
                self._gates[index], text = (
                    TextGate(self._hidden_tool),
                    self._blocks[index].setdefault("text", ""),
                )
                return self._text_events(index, self._gates[index].add(text))
        block, delta = self._blocks[index], event.get("delta") or {}
        if member := _GROWING.get(delta.get("type", "")):
            block[member] = (block.get(member) or "") + (delta.get(member) or "")
        elif "citation" in delta:
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        if is_call(block):
            return []
        if member == "text" and index in self._gates:
            return self._text_events(index, self._gates[index].add(delta["text"]))
        if kind == "content_block_start":
            self._number(index)
        is_text_end = kind == "content_block_stop" and index in self._gates
        rest = self._text_events(index, self._gates[index].end()) if is_text_end else []
        return [*rest, event | {"index": self._indexes[index]}] if index in self._indexes else []

    def _text_events(self, index: int, text: str) -> list[JsonObject]:
        """A block starts with its first text, so that the client never gets an empty one."""
        if not text:
            return []
        events = (
            []
            if index in self._indexes
            else [_start(self._number(index), self._blocks[index] | {"text": ""})]
        )
        return [*events, _delta(self._indexes[index], "text_delta", text)]

    def _number(self, index: int) -> int:
        self._indexes[index] = self._sent_blocks
        self._sent_blocks += 1
        return self._indexes[index]

    def _opened(self, events: list[JsonObject]) -> list[JsonObject]:
        if events and self._opening:
            events, self._opening = [*self._opening, *events], []
        return events

    def keep_alive(self) -> Sequence[JsonObject]:
        return self._opened([{"type": "ping"}])

    def end_round(self) -> Reply:
        for block in self._blocks.values():
            if arguments := block.pop("partial_json", ""):
                block["input"] = read_input(arguments)
        return read_reply(self._message | {"content": list(self._blocks.values())})

    def finish(self, reply: Reply, report: Report) -> Sequence[JsonObject]:
        written, events = write_reply(reply, report), list[JsonObject]()
        for index, call in enumerate(reply.choices[0].message.calls, self._sent_blocks):
            given = call.raw.get("input", {})
            events += [
                _start(index, call.raw | {"input": {}}),
                _delta(index, "input_json_delta", given if isinstance(given, str) else dump_json(given)),
                {"type": "content_block_stop", "index": index},
            ]
        envelope = ("id", "type", "role", "model", "content", "usage")
        delta = {key: value for key, value in written.items() if key not in envelope}
        usage = written.get("usage") or {"output_tokens": 0, "agentmem": report.as_json()}
        return self._opened(
            [*events, {"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]
        )


def _start(index: int, block: JsonObject) -> JsonObject:
    return {"type": "content_block_start", "index": index, "content_block": block}


def _delta(index: int, kind: str, text: str) -> JsonObject:
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, _GROWING[kind]: text}}
