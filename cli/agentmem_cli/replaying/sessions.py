"""Real sessions, from Claude Code's and Codex's transcripts, as runs to replay."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from agentmem_cli.replaying.prompts import Meter
from agentmem_cli.replaying.protocols import chat
from agentmem_cli.replaying.trace import Trace, tools_called
from agentmem_kv.text import JsonObject
from agentmem_kv.transcripts.transcript import Call, Entry, Thread, Transcript

# A transcript lacks the system prompt and the tools, so all sessions get one made-up head of this size.
HEAD_TOKENS = 15_000
PROTOCOLS = {"Claude Code": "messages", "Codex": "responses"}
_FILLER = "work with care and tell the user what was done before going on to any other step".split()


def as_traces(
    transcripts: Iterable[Transcript], meter: Meter, *, together: bool = False
) -> dict[str, list[Trace]]:
    """By client, or together under "". Each thread is one run. Files of no known client are passed over."""
    threads = defaultdict[str, list[Thread]](list)
    for transcript in transcripts:
        if transcript.client:
            threads["" if together else transcript.client] += transcript.threads
    return {client: _with_head(own, meter) for client, own in threads.items()}


def _with_head(recorded: list[Thread], meter: Meter) -> list[Trace]:
    threads = [[*map(_message, own.entries)] for own in recorded]
    tools = tools_called([message for thread in threads for message in thread])
    filler = " ".join(random.Random(0).choices(_FILLER, k=2 * HEAD_TOKENS))
    room = HEAD_TOKENS - meter.size({"tools": tools, "messages": []})
    system = {"role": "system", "content": filler[: meter.counter.fitting_chars(filler, room)].strip()}
    return [
        Trace(
            tools,
            [system, *messages],
            len([*takewhile(lambda entry: entry.is_inserted, own.entries)]),
            {at + 1: seconds for at, seconds in own.pauses_s().items()},
            {at: entry.output_tokens for at, entry in enumerate(own.entries, 1)},
        )
        for messages, own in zip(threads, recorded, strict=True)
    ]


def _message(entry: Entry) -> JsonObject:
    message: JsonObject = {"role": entry.role, "content": entry.text}
    if entry.role == "tool":
        return message | {"tool_call_id": entry.calls[0].id}
    calls = [chat.call(call.id, call.name, _arguments(call)) for call in entry.calls]
    return message | ({"tool_calls": calls} if calls else {})


def _arguments(call: Call) -> str:
    """A tool that takes free text becomes a function of `input`, as it does in vLLM."""
    if not isinstance(call.arguments, str):
        return json.dumps(call.arguments, ensure_ascii=False)
    try:
        if isinstance(json.loads(call.arguments), dict):
            return call.arguments
    except ValueError:
        pass
    return json.dumps({"input": call.arguments}, ensure_ascii=False)
