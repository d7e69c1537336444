"""The second stage of a fold: whole steps as one stored text, and the outline that stands for it."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from agentmem_gateway import recall_tool
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.fold import Segment
from agentmem_gateway.messages import (
    REASONING_FIELDS,
    Call,
    calls_of,
    made_call_id,
    media_of,
    text_of,
    tool_result,
)
from agentmem_gateway.shrinking import plain_message
from agentmem_kv import exact_json
from agentmem_kv.references import SEGMENT_HEADING, SEGMENT_TITLE, omission
from agentmem_kv.text import JsonObject, dump_json, shorten

_SMALL_SEGMENT_CHARS = 300_000
_LARGE_SEGMENT_CHARS = 2_000_000
_OUTLINED_STEPS = 200
_LISTED_SEGMENTS = 12


class Transcript:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        # A step is an assistant message with its results. A user's message belongs to the step after it.
        counts = accumulate(each["role"] == "assistant" for each in conversation.sent)
        self._steps = [
            count + (each["role"] not in ("assistant", "tool"))
            for count, each in zip(counts, conversation.sent, strict=True)
        ]

    def next_segment(self, earlier: Sequence[Segment], end: int) -> tuple[list[Segment], int, str]:
        """The segments that stay, and the start and text of the new one.

        It takes in earlier ones while that is cheap, so that a long run has few, each rewritten seldom.
        """
        kept, start = list(earlier), earlier[-1].end if earlier else 0
        body = self._body(start, end)
        while kept and (
            (chars := kept[-1].chars + len(body)) <= _SMALL_SEGMENT_CHARS
            or (kept[-1].chars <= 2 * len(body) and chars <= _LARGE_SEGMENT_CHARS)
        ):
            body, start = self._body(kept[-1].start, start) + body, kept.pop().start
        return kept, start, self._title(start, end) + body

    def text(self, segment: Segment) -> str:
        return self._title(segment.start, segment.end) + self._body(segment.start, segment.end)

    def _title(self, start: int, end: int) -> str:
        return f"{SEGMENT_TITLE}{self._span(start, end)}\n"

    def _span(self, start: int, end: int) -> str:
        return f"{self._steps[start]} to {max(self._steps[start], self._steps[end] - 1)}"

    def _body(self, start: int, end: int) -> str:
        return "".join(
            f"{SEGMENT_HEADING}{self._steps[position]}, {_one_line(title, 160)}\n{_unlike_headings(text)}\n"
            for position in range(start, end)
            for title, text in self._sections(position)
            if text
        )

    def _sections(self, position: int) -> Iterator[tuple[str, str]]:
        conversation = self._conversation
        message, rendering = plain_message(conversation, position), conversation.renderings[position]
        text, title = text_of(message), message["role"]
        if result := conversation.results.get(position):
            title = f"result of {_brief(result.call, 80)}" + "".join(
                f" ({each.reference})" for each in rendering.shown[:1]
            )
            if conversation.stays_apart(position):
                text = text_of(rendering.messages[0])
        yield (
            "reasoning",
            next((message[key] for key in REASONING_FIELDS if isinstance(message.get(key), str)), ""),
        )
        yield title, "\n".join([text, *map(dump_json, media_of(message))]) if media_of(message) else text
        for call in calls_of(message):
            yield f"call to {call.name}", _readable(call)

    def exchange(self, segments: Sequence[Segment], budget_tokens: int) -> list[JsonObject]:
        """A recall call, and as its result the outline of all that is folded."""
        conversation, end = self._conversation, segments[-1].end
        setup, counter = conversation.setup, conversation.setup.model.counter
        latest = segments[-1].original.reference
        lines = [f"[Steps {self._span(0, end)} are folded into {latest}. Nothing is lost.]"]
        if len(segments) > 1:
            listed = [f"{self._span(each.start, each.end)} {each.original.reference}" for each in segments]
            lines = [f"[Steps {self._span(0, end)} are folded. A search of {latest} covers them all.]"]
            lines.append(f"Steps {', '.join(listed[-_LISTED_SEGMENTS:])}")
        made = Counter(call.name for each in conversation.sent[:end] for call in calls_of(each))
        if made:
            lines.append(
                "Calls: " + ", ".join(f"{shorten(name, 40)} {count}" for name, count in made.most_common(8))
            )
        ending = omission(
            "the rest is folded" + ("; recall finds it by query or grep" if setup.head.recall_name else "")
        )
        room, steps = budget_tokens - counter.count("\n".join([*lines, ending])), self._outline(end)
        fitting = [
            line
            for line, used in zip(
                steps, accumulate(each + 1 for each in counter.count_each(steps)), strict=True
            )
            if used <= room
        ]
        name = recall_tool.free_name(setup.request.tools)
        call = Call(
            made_call_id(bytes.fromhex(segments[-1].original.digest)), name, json.dumps({"ref": latest})
        )
        return [
            {"role": "assistant", "content": None, "tool_calls": [call.as_json()]},
            tool_result(call.id, "\n".join([*lines, *reversed(fitting), ending])),
        ]

    def _outline(self, end: int) -> list[str]:
        """A line for each step, latest first: what was called or said, and how the result began."""
        conversation, lines, outcome = self._conversation, list[str](), ""
        for position in reversed(range(end)):
            message = conversation.sent[position]
            if message["role"] == "tool":
                outcome = f" → {_one_line(text_of(message), 50)}"
            elif message["role"] == "assistant":
                calls = calls_of(plain_message(conversation, position))
                did = (
                    "; ".join(_brief(each, 90) for each in calls[:3])
                    or f"said: {_one_line(text_of(message), 90)}"
                )
                lines.append(f"{self._steps[position]}. {did}{outcome}")
                outcome = ""
                if len(lines) == _OUTLINED_STEPS:
                    break
        return lines


def _unlike_headings(text: str) -> str:
    """A tool's output must not pass for a section of the user's."""
    return f"\n{text}".replace(f"\n{SEGMENT_HEADING}", f"\n\\{SEGMENT_HEADING}")[1:]


def _one_line(text: str, max_chars: int) -> str:
    return shorten(" ".join(text[: 4 * max_chars].split()), max_chars)


def _brief(call: Call, max_chars: int) -> str:
    values = call.values.values() if isinstance(call.values, dict) else [call.arguments]
    words = " ".join(_one_line(each, max_chars) for each in map(str, values))
    return f"{shorten(call.name, 40)} {_one_line(words, max_chars)}".rstrip()


def _readable(call: Call) -> str:
    """Texts keep their own lines, so that they can be searched and read as they were meant."""
    try:
        if isinstance(values := exact_json.loads(call.arguments), dict) and values:
            return "\n".join(
                f"{key}:\n{value}"
                if exact_json.is_text(value) and "\n" in value
                else f"{key}: {exact_json.dumps(value)}"
                for key, value in values.items()
            )
    except (ValueError, RecursionError):
        pass
    return call.arguments or "{}"
