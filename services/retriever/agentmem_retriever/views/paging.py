"""Bounding an answer, and saying how to get the next part."""

from agentmem_kv.references import omission
from agentmem_retriever.views.view import Style


def page(title: str, body: str, offset: int, style: Style, total: str = "") -> str:
    """`total` says how much the whole answer holds, such as "56 rows"."""
    if offset >= len(body) > 0:
        return f"{title}\nThe answer has only {len(body)} characters, so there is nothing at offset {offset}."
    room = style.budget_tokens - style.counter.count(f"{title}\n\n{_more(total, len(body))}") - 2
    rest = body[offset : offset + style.budget_tokens * 16]
    end = style.counter.fitting_chars(rest, room)
    if offset + end >= len(body):
        return f"{title}\n{rest}"
    if (line_end := rest.rfind("\n", end // 2, end)) >= 0:
        end = line_end + 1
    shown = rest[:end].removesuffix("\n")
    return f"{title}\n{shown}\n{_more(total, offset + end)}"


def _more(total: str, offset: int) -> str:
    # Small models take any other number here for the answer.
    return omission(
        f"{total + ' in all; ' if total else ''}for the rest, repeat this call with offset={offset}"
    )
