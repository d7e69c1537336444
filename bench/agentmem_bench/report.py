"""Printing results as Markdown tables, ready for the docs."""

import sys
from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they come, since a benchmark can take long."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)
    print()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def change(before: float, after: float) -> str:
    return f"{100 * (after - before) / before:+.1f}%"


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
