"""A session, whichever client recorded it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from agentmem_kv.text import shorten

# The name of the tool, for a result whose call the transcript lacks.
UNKNOWN_TOOL = "unknown"
# By whether a person is waited for. Beyond these, somebody has left the desk.
LONGEST_PAUSE_S = {False: 60.0, True: 600.0}


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    # An object, or text as the model wrote it.
    arguments: Any


@dataclass
class Entry:
    """One message of a prompt."""

    # "system", "user", "assistant" or "tool".
    role: str
    text: str
    time_ms: int
    # A reply's calls, or the one call that a result answers.
    calls: list[Call] = field(default_factory=list)
    failed: bool = False
    # Whether the client put it into the prompt: a loaded skill, a hook's context, history after a compaction.
    is_inserted: bool = False
    # Of a reply: when its last record was written, and the tokens that the model wrote, with its reasoning.
    ended_ms: int = 0
    output_tokens: int = 0


@dataclass
class Thread:
    """Entries that each extend the prompt. A compaction starts a new thread, and so does a subagent."""

    entries: list[Entry] = field(default_factory=list)
    is_subagent: bool = False

    def pauses_s(self) -> dict[int, float]:
        """By the position of each reply: the time that tools or the user took since the reply before."""
        pauses, since = dict[int, float](), list[Entry]()
        for at, entry in enumerate(self.entries):
            if entry.role != "assistant":
                since.append(entry)
                continue
            seconds = (max(each.time_ms for each in since) - since[0].ended_ms) / 1000 if pauses else 0
            is_person = any(each.role == "user" and not each.is_inserted for each in since)
            pauses[at], since = min(max(seconds, 0), LONGEST_PAUSE_S[is_person]), [entry]
        return pauses


@dataclass
class Transcript:
    session: str
    # "Claude Code" or "Codex". Empty if no record tells.
    client: str = ""
    folder: str = ""
    threads: list[Thread] = field(default_factory=list)
    # What could not be read.
    problems: list[str] = field(default_factory=list)


class Reader:
    """What the clients' readers share. A reader takes a file's records in order."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.unknown_types = Counter[str]()
        self.calls: dict[str, Call] = {}

    def new_thread(self, *, is_subagent: bool) -> Thread:
        self.transcript.threads.append(thread := Thread(is_subagent=is_subagent))
        return thread

    def answered(self, call_id: object) -> Call:
        return self.calls.pop(str(call_id), None) or Call(str(call_id or ""), UNKNOWN_TOOL, {})

    def note_unknown(self, kind: object) -> None:
        self.unknown_types[shorten(str(kind), 40)] += 1


def text_of(content: Any) -> str:
    """The text of a string, or of a list of parts. Pictures and documents have none."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("tool_name") or content.get("output"))
    return content if isinstance(content, str) else ""


def output_tokens(usage: Any) -> int:
    count = usage.get("output_tokens") if isinstance(usage, dict) else None
    return count if isinstance(count, int) and count > 0 else 0
