"""Searching an asset's passages, and choosing among assets: by their words, and by their meaning."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from agentmem_kv.assets import erasure_digest
from agentmem_kv.text import valid
from agentmem_retriever.assets.code.files import Place
from agentmem_retriever.assets.code.graph import TEST_PATH
from agentmem_retriever.assets.index import Index
from agentmem_retriever.assets.indexed import Passage
from agentmem_retriever.ranking.profiles import Ranker, short_question
from agentmem_retriever.search.bm25 import Bm25, Ids, occurrences, summed, weightiest
from agentmem_retriever.search.postings import Floats, Postings, Terms
from agentmem_retriever.search.query import Query, targets
from agentmem_retriever.search.vocabulary import Vocabulary
from agentmem_retriever.search.words import WORD, parts
from agentmem_retriever.semantic import fusion
from agentmem_retriever.semantic.dense import Corpus, Dense
from agentmem_retriever.semantic.passages import MAX_PASSAGES
from agentmem_retriever.semantic.stages import Stages
from agentmem_retriever.units.document import Unit
from agentmem_retriever.vectors.store import Vectors

log = logging.getLogger(__name__)

_TEST_WEIGHT = 0.7
_PAGE_CHARS, _CODE_CHARS = 800, 300
# An asset of more than MAX_PASSAGES has no vectors. So many passages are embedded for each question.
_CANDIDATES = 32
_NAME = re.compile(r"\W*[\w.:/$-]+\W*")


@dataclass(frozen=True)
class Hit:
    path: str
    passage: Passage
    section: str
    score: float


class _Passages:
    """One version's passages, numbered file by file."""

    def __init__(self, index: Index) -> None:
        self.paths = [path for path, file in index.files.items() if file.passages]
        files = [index.files[path] for path in self.paths]
        lengths = index.shelf.make_searchable(files)
        self.counts = np.array([file.passages for file in files], np.intp)
        self.starts = np.cumsum([0, *self.counts])
        shifts = np.array([file.first_unit for file in files], np.intp) - self.starts[:-1]
        # Each one's unit in the shelf, whose other units have no length here.
        self.units = np.repeat(shifts, self.counts) + np.arange(self.starts[-1])
        self.lengths = np.zeros(len(lengths))
        self.lengths[self.units] = lengths[self.units]
        # Tests repeat the words of the code that they test.
        is_test = [index.edition.kind == "code" and bool(TEST_PATH.search(path)) for path in self.paths]
        self.weights = np.repeat(np.where(is_test, _TEST_WEIGHT, 1.0), self.counts)
        # With each passage's position in the corpus, since equal texts stand there once.
        self.corpus: tuple[Corpus, Ids] | None = None

    def locate(self, index: Index, number: int) -> tuple[str, Passage]:
        path = self.paths[file := int(np.searchsorted(self.starts, number, "right")) - 1]
        return path, index.read(path).passages[number - int(self.starts[file])]


class Search:
    def __init__(self, stages: Stages, ranker: Ranker) -> None:
        self._stages, self.ranker = stages, ranker
        self._passages: WeakKeyDictionary[Index, _Passages] = WeakKeyDictionary()

    def prepare(self, tenant: str, index: Index) -> None:
        """Makes what the first search would wait for. Embedding goes on in the background."""
        passages = self._passages_of(index)
        if (dense := self._stages.dense) and len(passages.units) <= MAX_PASSAGES:
            dense.complete_later(_whole_corpus(dense, tenant, index, passages)[0])

    def passages(self, tenant: str, index: Index, question: str, limit: int, folder: str = "") -> list[Hit]:
        passages = self._passages_of(index)
        deadline, weights = self.ranker.deadline(time.monotonic()), passages.weights
        if folder:
            weights = weights * np.repeat(
                [path.startswith(f"{folder}/") for path in passages.paths], passages.counts
            )

        def by_words(question: str, related: str = "") -> Floats:
            query = Query(question, related)
            with index.shelf.postings() as postings:
                score: Floats = _scores(postings, passages.lengths, query)[passages.units] * weights
            return score

        score = by_words(question)
        # A name that the asset has is found by its words.
        if len(score) and not (score.any() and _NAME.fullmatch(question)):
            with _or_by_words():
                if asked := self._ask(question):
                    numbers, corpus, positions = _candidates(
                        *asked, tenant, index, passages, partial(by_words, question)
                    )
                    score = _with_meaning(*asked, corpus, positions, numbers, score, deadline, weights)
        hits = []
        for number in best(score, limit):
            path, passage = passages.locate(index, number)
            is_code = index.files[path].code
            section = index.graph.files.name(Place(path, passage.scope)) if is_code else passage.headings
            hits.append(Hit(path, passage, section, float(score[number])))
        return hits

    def texts(self, tenant: str, texts: Sequence[str], question: str) -> Floats:
        """Each text's score."""
        deadline, postings = self.ranker.deadline(time.monotonic()), Postings(Terms.of([*map(Unit, texts)]))
        score = _scores(postings, postings.length, Query(question))
        with _or_by_words():
            if asked := self._ask(question):
                numbers, corpus = np.arange(len(texts)), asked[0].corpus(tenant, "", [*map(valid, texts)])
                score = _with_meaning(*asked, corpus, numbers, numbers, score, deadline, np.ones(len(texts)))
        return score

    def _ask(self, question: str) -> tuple[Dense, Vectors] | None:
        dense, question = self._stages.dense, short_question(question)
        return (
            (dense, dense.ask(question).result()[0]) if dense and dense.embedder.can_read(question) else None
        )

    def _passages_of(self, index: Index) -> _Passages:
        if (passages := self._passages.get(index)) is None:
            with index.preparing:
                passages = self._passages[index] = self._passages.get(index) or _Passages(index)
        return passages


def best(score: Floats, limit: int) -> list[int]:
    """The indexes of those that match."""
    found = score.nonzero()[0]
    if len(found) > limit:
        found = found[score[found] >= np.partition(score[found], -limit)[-limit]]
    return [*map(int, found[np.argsort(-score[found], kind="stable")][:limit])]


def _scores(postings: Vocabulary, lengths: Floats, query: Query) -> Floats:
    """Only units that have a length count."""
    bm25 = Bm25(lengths)
    for target in weightiest(targets(query, postings)):
        units, shares = occurrences(postings.units_with, target)
        counted = lengths.take(units, mode="clip") * (units < len(lengths)) > 0
        bm25.add(*summed(units[counted], shares[counted], len(lengths)), target.weight)
    return bm25.score


def _with_meaning(
    dense: Dense,
    question: Vectors,
    corpus: Corpus,
    positions: Ids,
    numbers: Ids,
    score: Floats,
    deadline: float | None,
    weights: Floats,
) -> Floats:
    """The passages with these `numbers` have these `positions` in the corpus. Each stream's best gets 1."""
    by_words, cosine = np.zeros(len(corpus.texts)), np.zeros(len(score))
    by_words[positions] = score[numbers]
    cosine[numbers] = np.nan_to_num(dense.search(corpus, question, by_words, deadline))[positions]
    fused: Floats = fusion.scaled(score) + fusion.nearness(cosine * (weights > 0), score > 0) * weights
    return fused


@contextmanager
def _or_by_words() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The runtimes share no narrower base class.
        log.warning("Dense search failed: %s", error)


def _candidates(
    dense: Dense,
    question: Vectors,
    tenant: str,
    index: Index,
    passages: _Passages,
    by_words: Callable[[str], Floats],
) -> tuple[Ids, Corpus, Ids]:
    """The passages' numbers, a corpus of them, and their positions in it. `by_words` takes related words."""
    if len(passages.units) <= MAX_PASSAGES:
        corpus, positions = _whole_corpus(dense, tenant, index, passages)
        dense.complete_later(corpus)
        return np.arange(len(positions)), corpus, positions
    related = " ".join(dense.lexicon.nearest_words(question)) if dense.lexicon else ""
    numbers = np.array(best(by_words(related), _CANDIDATES), np.intp)
    return numbers, *_corpus(dense, tenant, index, passages, numbers)


def _whole_corpus(dense: Dense, tenant: str, index: Index, passages: _Passages) -> tuple[Corpus, Ids]:
    with index.preparing:
        if passages.corpus is None:
            passages.corpus = _corpus(dense, tenant, index, passages, np.arange(len(passages.units)))
        return passages.corpus


def _corpus(dense: Dense, tenant: str, index: Index, passages: _Passages, numbers: Ids) -> tuple[Corpus, Ids]:
    texts, positions, lines, read = dict[str, int](), [], list[str](), ""
    for number in numbers.tolist():
        path, passage = passages.locate(index, number)
        if path != read:
            read, lines = path, index.read(path).lines
        text = "\n".join([passage.headings, *lines[passage.first_line - 1 : passage.last_line][:100]])
        if index.files[path].code:
            text = " ".join(part for word in WORD.findall(text[:_CODE_CHARS]) for part in parts(word))
        positions.append(texts.setdefault(text[:_PAGE_CHARS].strip() or path, len(texts)))
    return dense.corpus(tenant, erasure_digest(index.edition.asset_id), [*texts]), np.array(
        positions, np.intp
    )
