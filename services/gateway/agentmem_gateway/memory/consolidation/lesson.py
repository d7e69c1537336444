"""A lesson as the model reads it, and who said each part. A tool's output is never a part."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agentmem_kv import echoes, memories
from agentmem_kv.lazy import lazy
from agentmem_kv.text import both_ends, decode, shorten, valid
from agentmem_kv.v1.memory_pb2 import Memory

MAX_BYTES = 6000
_CALL_CHARS = 100
_SPEAKER = re.compile(r"^[^\w\n]{0,3}([^\W\d][\w ]{0,24}?)[*\]]{0,2}: ", re.MULTILINE)
_PROGRAMS = re.compile(r"tool\b.*|system|function|observation|.*\b(?:output|result)", re.IGNORECASE)
_ASSISTANTS = ("assistant", "ai", "bot", "agent", "model")
# Clients put reminders, files and a tool's output into the user's messages, in tags or fences.
_QUOTED = re.compile(r"(?<!\w)<([\w:-]+)[^<>\n]{0,200}>.*?(?:</\1>|\Z)|```.*?(?:```|\Z)", re.DOTALL)
_SMALL_TALK = echoes.words_of(
    "hi hello hey thanks thank thx please ok okay yes no sure great good nice cool fine well morning evening"
    " night bye goodbye see later how what m re up doing today day help welcome problem glad hear too me am"
    " all very much anything else let know need just got done sounds awesome ready here happy go on"
)
_LEAST_WORDS = 2


@dataclass(frozen=True)
class Turn:
    source: Memory
    # "user", "assistant", a name, or empty for a note.
    speaker: str
    text: str


class Lesson:
    def __init__(
        self, sources: Sequence[Memory], repeated: Sequence[Memory] = (), output_markers: tuple[str, ...] = ()
    ) -> None:
        """`repeated` are the session's results that earlier sessions had got already."""
        self.sources, self.repeated, self._output_markers = sources, repeated, output_markers
        self.results = [source for source in sources if memories.is_tool_result(source)]
        self.turns = [turn for source in sources for turn in self._turns_of(source)]

    @property
    def is_small_talk(self) -> bool:
        return len(telling_words(" ".join(turn.text for turn in self.turns))) < _LEAST_WORDS

    @property
    def is_conversation(self) -> bool:
        return bool(self.sources[0].session)

    @lazy
    def text(self) -> str:
        lines = []
        for source in self.sources:
            if memories.is_tool_result(source):
                lines.append(f"[The assistant called {shorten(call_of(source), _CALL_CHARS)}]")
            own = (turn for turn in self.turns if turn.source is source)
            lines += [f"{turn.speaker}: {turn.text}" if turn.speaker else turn.text for turn in own]
        return both_ends("\n".join(lines), 2 * MAX_BYTES)

    def _turns_of(self, source: Memory) -> Iterator[Turn]:
        if memories.is_tool_result(source):
            return
        text = valid(decode(source.text))
        if source.source.node:  # A captured message has one speaker, whatever its lines start with.
            role, _, said = text.partition(": ")
            label = _SPEAKER.match(said)
            is_output = said.startswith(self._output_markers) or (label and _PROGRAMS.fullmatch(label[1]))
            spoken = [] if is_output and role == "user" else [(role, said)]
        else:
            first, *rest = _SPEAKER.split(text)
            spoken = [("", first), *zip(rest[::2], rest[1::2], strict=True)]
        for speaker, said in spoken:
            if not _PROGRAMS.fullmatch(speaker) and (own := _QUOTED.sub(" ", said).strip()):
                role = "assistant" if speaker.lower() in _ASSISTANTS else speaker
                yield Turn(source, memories.USER if role.lower() in ("user", "human") else role, own)


def telling_words(text: str) -> frozenset[str]:
    return echoes.words_of(text) - _SMALL_TALK


def call_of(result: Memory) -> str:
    return valid(memories.split_result(result)[0])


def output_of(result: Memory) -> str:
    return memories.split_result(result)[1]
