"""Postings in SQLite find what those in memory do."""

import random
import sqlite3
from contextlib import closing

from agentmem_retriever.search import stored
from agentmem_retriever.search.postings import Postings, Terms
from agentmem_retriever.search.query import Query, targets
from agentmem_retriever.units.document import Unit
from tests.samples import prose

EXTRA = ["GitHub", "spaceDelimiter", "yoghurt", "6.610", "数据库", "ORD-1217"]
QUESTION = "github delimit yogurt 6.61 数据库 ORD-1217 " + prose(1, 5)[:120]


def test_after_additions_and_removals_they_agree_with_an_index_of_what_is_left():
    rng, texts = random.Random(1), []
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(stored.SCHEMA)
        postings = stored.StoredPostings(database)
        for step in range(60):
            new = [
                f"{prose(1, rng.randrange(99))[:90]} {rng.choice(EXTRA)}"
                for _ in range(rng.choice([1, 2, 30]))
            ]
            postings.add(len(texts), Terms.of([*map(Unit, new)]))
            texts += new
            if texts[at := rng.randrange(len(texts))] and step % 2:
                postings.remove([(range(at, at + 1), Terms.of([Unit(texts[at])]))])
                texts[at] = ""
        held = Postings(Terms.of([*map(Unit, texts)]))
        sought = targets(Query(QUESTION), postings)
        assert sought == targets(Query(QUESTION), held)
        phrases = [phrase for target in sought for phrase in target.spellings]
        found = [postings.units_with(phrase).tolist() for phrase in phrases]
        assert found == [held.units_with(phrase).tolist() for phrase in phrases]
        assert sum(map(bool, found)) > 25


def test_the_commonest_words_are_left_out_of_a_search_that_would_read_too_much(monkeypatch):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(stored.SCHEMA)
        postings = stored.StoredPostings(database)
        postings.add(0, Terms.of([Unit("kite")] * 100 + [Unit("puffin")]))
        monkeypatch.setattr(stored, "_READ_BYTES", 100)
        for question, searched in (("kite of puffin", ["puffin"]), ("kite", ["kite"])):
            assert [each.word for each in postings.affordable(targets(Query(question), postings))] == searched
