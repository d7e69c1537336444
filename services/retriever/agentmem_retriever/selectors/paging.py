"""Bounding an answer, and saying how to get the next part."""

from agentmem_kv.references import omission
from agentmem_retriever.view import Style


def page(title: str, body: str, offset: int, style: Style) -> str:
    if offset >= len(body) > 0:
        return f"{title}\nThe answer has only {len(body)} characters, so there is nothing at offset {offset}."
    room = style.budget_tokens - style.counter.count(f"{title}\n\n{_more(len(body), len(body))}") - 2
    rest = body[offset : offset + style.budget_tokens * 16]
    end = style.counter.fitting_chars(rest, room)
    if offset + end >= len(body):
        return f"{title}\n{rest}"
    if (line_end := rest.rfind("\n", end // 2, end)) >= 0:
        end = line_end + 1
    shown = rest[:end].removesuffix("\n")
    return f"{title}\n{shown}\n{_more(len(body) - offset - end, offset + end)}"


def _more(chars: int, offset: int) -> str:
    return omission(f"{chars} more characters: repeat this call with offset={offset}")
