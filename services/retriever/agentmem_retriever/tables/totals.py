"""Rows that sum other rows, and must not be summed again."""

import math
import re
from collections.abc import Sequence

from agentmem_retriever.tables.numbers import is_number, read_number

_WORDS = r"(?:grand |sub-? ?)?(?:totals?|sum|(?:zwischen|gesamt)?summe|gesamt|合计|合計|小计|小計|总计)"
_ONLY_A_TOTAL = re.compile(rf"\W*{_WORDS}\W*", re.IGNORECASE)
_NAMES_A_TOTAL = re.compile(rf"(?<!\w){_WORDS}(?!\w)", re.IGNORECASE)
_MAX_TOTALS = 200
_MAX_FOOTNOTES = 5


def find_totals(rows: Sequence[Sequence[str]], *, decimal_comma: bool = False) -> set[int]:
    """A row that is named a total is one if it is the last, or if a figure in it adds up."""
    totals: set[int] = set()
    starts = [" ".join(cells[:3]) for cells in rows]
    # Most tables have none, which one plain search shows sooner than a pattern on each row.
    if not any(map("\n".join(starts).lower().__contains__, ("total", "sum", "gesamt", "计", "計"))):
        return totals
    named = [at for at, start in enumerate(starts) if _NAMES_A_TOTAL.search(start)]
    for at in named if len(named) <= _MAX_TOTALS else ():
        since = max(totals, default=-1) + 1
        # A subtotal sums the rows since the last one. A total sums all.
        spans = (
            [rows[since:at]]
            if at < named[-1]
            else [rows[since:at], [rows[n] for n in range(at) if n not in totals]]
        )
        is_last = at == len(rows) - 1 and _ONLY_A_TOTAL.fullmatch(next(filter(None, rows[at])))
        if is_last or any(
            _adds_up(rows[at], span[-50_000:], decimal_comma) for span in spans if len(span) > 1
        ):
            totals.add(at)
    # What follows the last total without a figure of its own is a footnote.
    after = range(max(totals, default=len(rows)) + 1, len(rows))
    if len(after) <= _MAX_FOOTNOTES and not any(is_number(cell) for at in after for cell in rows[at]):
        totals.update(after)
    return totals


def _adds_up(total: Sequence[str], rows: Sequence[Sequence[str]], comma: bool) -> bool:
    for at, cell in enumerate(total[:30]):
        if figure := read_number(cell, comma):
            parts = (read_number(cells[at], comma) or 0 for cells in rows if at < len(cells))
            if math.isclose(figure, math.fsum(parts), rel_tol=1e-4):
                return True
    return False
