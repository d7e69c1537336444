"""An excerpt's last line, which tells the model what it does not see."""

from itertools import islice

import numpy as np

from agentmem_kv.references import omission
from agentmem_kv.text import shorten
from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.postings import Flags, Ints
from agentmem_retriever.units.document import NONE

_MAX_WORDS = 3
# If the best unit holds less of the question than this, it matches by chance, and a count would mislead.
_MIN_COVERAGE = 0.2


class Ending:
    def __init__(
        self, original: Original, ranking: Ranking, recall_tool: str, shown_before: Flags | None = None
    ) -> None:
        self.ranking, self._index = ranking, original.index
        # Small models guess from what they see, unless they are told which call to make.
        self._advice = f"if the answer is not shown, call {recall_tool}" if recall_tool else ""
        if recall_tool and original.has_records and not original.cues.is_dialogue:
            self._advice += ' with "sql": "SELECT … FROM data WHERE …"'
        if recall_tool and original.document.cuts:
            self._advice += "; for what the tool cut, call that tool again for less"
        self._shown_before = np.zeros(self._index.size, np.bool_) if shown_before is None else shown_before
        self._words, self._matches = "", np.zeros(0, np.int64)
        if ranking.relevant.any():
            best = int(np.argmax(np.where(ranking.relevant, ranking.score, -np.inf)))
            if ranking.coverage[best] >= _MIN_COVERAGE:
                self._find_matches(best)

    def _find_matches(self, best: int) -> None:
        """A match has, itself or in its headings, the question's rarest words that the best unit has."""
        path = [best]
        while (parent := int(self._index.parent[path[-1]])) != NONE:
            path.append(parent)
        held = (word for word in self.ranking.words if any(unit in word[1] for unit in path))
        if words := dict(islice(held, _MAX_WORDS)):
            holds = np.logical_and.reduce([*map(self._with_descendants, words.values())])
            # What stands under a match, such as a record's fields, is part of that match.
            self._matches = np.flatnonzero(holds & ~np.append(holds, False)[self._index.parent])
            self._words = " ".join(shorten(word, 30) for word in words)

    def _with_descendants(self, units: Ints) -> Flags:
        size = self._index.size + 1
        edges = np.bincount(units, minlength=size) - np.bincount(self._index.end[units], minlength=size)
        return np.cumsum(edges)[:-1] > 0

    def longest(self) -> str:
        return self._text(99, len(self._matches) - 1)

    def after(self, units: Ints) -> str:
        shown, visible = self._shown_before.copy(), self._index.visible
        shown[units] = True
        before = np.concatenate([[0], np.cumsum(shown)])
        if not (left_out := int((visible & ~shown).sum())):
            return ""
        share = min(99, max(1, round(100 * left_out / int(visible.sum()))))
        return self._text(share, int((before[self._index.end[self._matches]] > before[self._matches]).sum()))

    def _text(self, omitted_percent: int, shown_matches: int) -> str:
        parts = [f"{omitted_percent}% omitted"]
        if len(self._matches) > 1:
            parts.append(f'{shown_matches} of {len(self._matches)} matches for "{self._words}" shown')
        if self._advice:
            parts.append(self._advice)
        return omission("; ".join(parts))
