"""Counts and lists, as views spell them."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def listed(title: str, items: Sequence[str], max_chars: int = 400) -> str:
    """One line of summary that names as many of the items as fit."""
    chars = 0
    for count, item in enumerate(items):
        chars += len(item) + 2
        if chars > max_chars and count:
            return f"{title}: {', '.join(items[:count])} and {len(items) - count} more"
    return f"{title}: {', '.join(items)}"
