"""Writing what the model sees of an original: its view, and later more evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from agentmem_kv.text import shorten
from agentmem_kv.tokens import TokenCounter
from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.postings import Flags, Floats
from agentmem_retriever.search.query import STOP_WORDS, Query
from agentmem_retriever.search.words import terms
from agentmem_retriever.tables.summary import COLUMNS, name_columns
from agentmem_retriever.telemetry import stage
from agentmem_retriever.views.ending import Ending
from agentmem_retriever.views.packing import Selection

# Shares of the budget.
_NOTES_SHARE = 0.15
_OVERVIEW_SUMMARY_SHARE = 0.35
_PINNED_SHARE = 0.15
# However long the summary is, this much is left for a sample of the content.
_SAMPLE_SHARE = 0.2
_SHORTEST_LIST_TOKENS = 50
_STOP_TERMS = frozenset(terms(" ".join(STOP_WORDS)))


@dataclass(frozen=True)
class Style:
    reference: str
    budget_tokens: int
    counter: TokenCounter
    # Empty when the model cannot call it.
    recall_tool: str = ""
    # False while the tokenizer that was asked for is not loaded, and an estimate counts in its place.
    is_exact: bool = True


@dataclass(frozen=True)
class Excerpt:
    text: str
    # The fingerprints of the units in it.
    shown: Sequence[int] = ()
    degraded: Sequence[str] = ()
    # 0 if the text has not been counted as a whole.
    tokens: int = 0


@stage("pack")
def write_view(original: Original, query: Query, ranking: Ranking, style: Style) -> Excerpt:
    document, index, budget = original.document, original.index, style.budget_tokens
    layout = document.layout
    share = layout.summary_share if ranking.relevant.any() else _OVERVIEW_SUMMARY_SHARE
    head = [
        f"[Excerpt of {style.reference}: {shorten(document.shape, budget // 2)}]",
        *_about_cuts(document.cuts, budget),
        *_fitting(document.notes, budget * _NOTES_SHARE, style.counter),
        *_fitting(_ordered_summary(document.summary, query), budget * share, style.counter),
    ]
    if style.recall_tool and not any(line.startswith(COLUMNS) for line in head):
        head += _fitting([name_columns(original.column_names)], budget * _NOTES_SHARE, style.counter)
    selection, ending = Selection(original, style.counter), Ending(original, ranking, style.recall_tool)
    selection.used_tokens = style.counter.count("\n".join([*head, ending.longest()])) + 1
    fixed_tokens = selection.used_tokens
    verdict, pinned = original.must_show, original.pinned
    for score, eligible, part in (
        (verdict, verdict > 0, layout.verdict_share),
        (ranking.score, pinned, _PINNED_SHARE),
    ):
        selection.fill(score, eligible, min(budget, selection.used_tokens + budget * part))
    selection.fill(ranking.score, ranking.relevant, budget)
    selection.fill(verdict, verdict > 0, budget)
    # Where nearly all of it would fit, holding some back would only cost a recall call.
    nearly_fits = index.chars.sum() < budget * 3
    limit = (
        budget if nearly_fits else max(budget * layout.overview_share, fixed_tokens + budget * _SAMPLE_SHARE)
    )
    selection.fill(_overview(original), index.visible, min(limit, budget))
    return _finish(original, selection, head, ending, style)


@stage("pack")
def write_evidence(
    original: Original, ranking: Ranking, eligible: Flags, unseen: Flags, style: Style, remark: str = ""
) -> Excerpt | None:
    """More of an original whose view the model has seen. None if no eligible unit fits."""
    head = [f"[More of {style.reference}. {remark}]" if remark else f"[More of {style.reference}]"]
    selection = Selection(original, style.counter)
    ending = Ending(original, ranking, style.recall_tool, shown_before=~unseen)
    selection.used_tokens = style.counter.count(f"{head[0]}\n{ending.longest()}") + 1
    selection.fill(ranking.score, eligible & unseen, style.budget_tokens)
    return _finish(original, selection, head, ending, style) if len(selection.units) else None


def write_addition(
    original: Original, query: Query, ranking: Ranking, unseen: Flags, style: Style, *, fill: bool
) -> Excerpt:
    """What a view for this query would add. With `fill`, as much that is unseen as fits."""
    if fill:
        order = np.where(
            ranking.relevant, ranking.score - ranking.score.min() + 1, -np.log1p(np.arange(len(unseen)))
        )
        remark = "This is what was not shown before"
        more = write_evidence(
            original, replace(ranking, score=order), original.index.visible, unseen, style, remark
        )
        return more or Excerpt("All of it has been shown.")
    wanted = ~original.unseen(write_view(original, query, ranking, style).shown)
    return write_evidence(original, ranking, wanted & ranking.relevant, unseen, style) or Excerpt("")


def _finish(
    original: Original, selection: Selection, head: list[str], ending: Ending, style: Style
) -> Excerpt:
    """Lines may count for more together than apart, so the whole is counted once more."""
    while True:
        text = "\n".join([*head, *selection.lines(), ending.after(selection.units)]).rstrip("\n")
        if (tokens := style.counter.count(text)) <= style.budget_tokens or not selection.drop_last():
            return Excerpt(
                text, original.fingerprints[selection.units].tolist(), ending.ranking.degraded, tokens
            )


def _about_cuts(notices: Sequence[str], budget_tokens: int) -> list[str]:
    quoted = " ".join(shorten(notice, budget_tokens // 3) for notice in notices)
    return (
        [f"The tool cut its output, so counts and recall cover only what it gave: {quoted}"] if quoted else []
    )


def _fitting(lines: list[str], limit_tokens: float, counter: TokenCounter) -> list[str]:
    kept, lines = [], lines[:30]
    for line, tokens in zip(lines, counter.count_each(lines), strict=True):
        if tokens >= limit_tokens >= _SHORTEST_LIST_TOKENS and line.count(", ") > 4:
            line = line[: counter.fitting_chars(line, int(limit_tokens) - 5)].rpartition(", ")[0] + ", …"
            tokens = counter.count(line)
        if tokens + 1 <= limit_tokens:
            kept.append(line)
            limit_tokens -= tokens + 1
    return kept


def _ordered_summary(summary: list[str], query: Query) -> list[str]:
    """After the first line, facts about what the question names come first."""
    asked = set(terms(query.question)) - _STOP_TERMS

    def named(line: str) -> float:
        subject = terms(line.partition(":")[0])
        share = sum(each in asked for each in subject) / max(len(subject), 1)
        return share if share >= 0.5 else 0.0

    return summary[:1] + sorted(summary[1:], key=lambda line: -named(line))


def _overview(original: Original) -> Floats:
    """The start, then the end and whatever the format holds important."""
    position = np.arange(original.index.size)
    from_end = position[::-1] * 4 + 6
    ends = np.minimum(position, from_end) if original.document.layout.overview_share < 1 else position
    score: Floats = original.index.prior - np.log1p(ends)
    return score
