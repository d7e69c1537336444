"""The second stage of a fold: whole steps become one stored text, and an outline takes their place."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from agentmem_gateway.assemble.fold.stand_ins import plain_message
from agentmem_gateway.conversation import recall_tool
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.stored import Segment
from agentmem_gateway.wire.message import Call, Message
from agentmem_kv import exact_json
from agentmem_kv.references import SEGMENT_HEADING, SEGMENT_TITLE, omission
from agentmem_kv.text import dump_json, shorten

_SMALL_SEGMENT_CHARS = 300_000
_LARGE_SEGMENT_CHARS = 2_000_000
_OUTLINED_STEPS = 200
_LISTED_SEGMENTS = 12


class Transcript:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        # A step is an assistant message with its results. A user's message belongs to the step after it.
        replies = accumulate(int(message.role == "assistant") for message in conversation.sent)
        self._steps = [
            count if message.role in ("assistant", "tool") else count + 1
            for count, message in zip(replies, conversation.sent, strict=True)
        ]

    def next_segment(self, earlier: Sequence[Segment], end: int) -> tuple[list[Segment], int, str]:
        """Returns the earlier segments that stay, and the start position and the text of the new segment.

        The new segment absorbs earlier ones while they are small. So a long run has few segments, and
        each is rewritten seldom.
        """
        kept, start = list(earlier), earlier[-1].end if earlier else 0
        body = self._body(start, end)
        while kept and (
            (chars := kept[-1].chars + len(body)) <= _SMALL_SEGMENT_CHARS
            or (kept[-1].chars <= 2 * len(body) and chars <= _LARGE_SEGMENT_CHARS)
        ):
            absorbed = kept.pop()
            body, start = self._body(absorbed.start, start) + body, absorbed.start
        return kept, start, self._title(start, end) + body

    def text(self, segment: Segment) -> str:
        return self._title(segment.start, segment.end) + self._body(segment.start, segment.end)

    def _title(self, start: int, end: int) -> str:
        return f"{SEGMENT_TITLE}{self._span(start, end)}\n"

    def _span(self, start: int, end: int) -> str:
        return f"{self._steps[start]} to {max(self._steps[start], self._steps[end] - 1)}"

    def _body(self, start: int, end: int) -> str:
        return "".join(
            f"{SEGMENT_HEADING}{self._steps[position]}, {_one_line(title, 160)}\n{_escape_headings(text)}\n"
            for position in range(start, end)
            for title, text in self._sections(position)
            if text
        )

    def _sections(self, position: int) -> Iterator[tuple[str, str]]:
        """The title and the text of each section that one message gives."""
        conversation, node = self._conversation, self._conversation.nodes[position]
        message = plain_message(conversation.wire, node)
        text, title = message.text, message.role
        if origin := conversation.origins.get(position):
            title = f"result of {_brief(origin.call, 80)}"
            if node.rendering.shown:
                title += f" ({node.rendering.shown[0].reference})"
            if conversation.is_too_long_for_segment(position):
                text = node.rendering.own.text
        yield "reasoning", message.reasoning
        yield title, "\n".join([text, *(dump_json(part.raw) for part in message.media)])
        for call in message.calls:
            yield f"call to {call.name}", _readable(call)

    def outline_round(self, segments: Sequence[Segment], budget_tokens: int) -> list[Message]:
        """A recall call, whose result is the outline of all that is folded."""
        conversation, counter = self._conversation, self._conversation.counter
        latest, end = segments[-1].original, segments[-1].end
        lines = [f"[Steps {self._span(0, end)} are folded into {latest.reference}. Nothing is lost.]"]
        if len(segments) > 1:
            listed = [
                f"{self._span(segment.start, segment.end)} {segment.original.reference}"
                for segment in segments
            ]
            lines = [
                f"[Steps {self._span(0, end)} are folded. A search of {latest.reference} covers them all.]"
            ]
            lines.append(f"Steps {', '.join(listed[-_LISTED_SEGMENTS:])}")
        if made := Counter(call.name for message in conversation.sent[:end] for call in message.calls):
            lines.append(
                "Calls: " + ", ".join(f"{shorten(name, 40)} {count}" for name, count in made.most_common(8))
            )
        advice = "; recall finds it by query or grep" if conversation.head.recall_name else ""
        ending = omission(f"the rest is folded{advice}")
        room, steps = budget_tokens - counter.count("\n".join([*lines, ending])), self._outline(end)
        running_tokens = accumulate(tokens + 1 for tokens in counter.count_each(steps))
        fitting = [line for line, used in zip(steps, running_tokens, strict=True) if used <= room]
        outline = "\n".join([*lines, *reversed(fitting), ending])
        seed = bytes.fromhex(latest.digest)
        return recall_tool.made_round(conversation.request, seed, {"ref": latest.reference}, outline)

    def _outline(self, end: int) -> list[str]:
        """A line for each step, latest first: what was called or said, and how the result began."""
        lines, outcome = list[str](), ""
        for position in reversed(range(end)):
            node = self._conversation.nodes[position]
            if node.sent.role == "tool":
                outcome = f" → {_one_line(node.sent.text, 50)}"
            elif node.sent.role == "assistant":
                calls = plain_message(self._conversation.wire, node).calls
                did = (
                    "; ".join(_brief(call, 90) for call in calls[:3])
                    or f"said: {_one_line(node.sent.text, 90)}"
                )
                lines.append(f"{self._steps[position]}. {did}{outcome}")
                outcome = ""
                if len(lines) == _OUTLINED_STEPS:
                    break
        return lines


def _escape_headings(text: str) -> str:
    """A tool's output must not be able to pose as a section that the user wrote."""
    return f"\n{text}".replace(f"\n{SEGMENT_HEADING}", f"\n\\{SEGMENT_HEADING}")[1:]


def _one_line(text: str, max_chars: int) -> str:
    return shorten(" ".join(text[: 4 * max_chars].split()), max_chars)


def _brief(call: Call, max_chars: int) -> str:
    values = call.values.values() if isinstance(call.values, dict) else [call.arguments]
    words = " ".join(_one_line(str(value), max_chars) for value in values)
    return f"{shorten(call.name, 40)} {_one_line(words, max_chars)}".rstrip()


def _readable(call: Call) -> str:
    """A call's arguments. A text keeps its own lines, so that it can be searched and read by line."""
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
