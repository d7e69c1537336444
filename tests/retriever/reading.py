"""Asking the retriever's own functions, with no server between."""

from agentmem_kv.tokens import ESTIMATE
from agentmem_retriever.original import Original
from agentmem_retriever.recall import RecallCall, recall
from agentmem_retriever.search.query import Query
from agentmem_retriever.view import Style, write_view, write_whole

REF = "mem://0123456789ab"


def view(text, question="", budget=500):
    original, query, style = Original("t", "d", text), Query(question), Style(REF, budget, ESTIMATE, "recall")
    written = (write_whole(original, style) or write_view(original, query, original.rank(query), style)).text
    assert ESTIMATE.count(written) <= budget
    return written


def answer(text, **selectors):
    original = Original("t", "d", text)
    return recall(
        original, RecallCall(**selectors), Style(REF, 1000, ESTIMATE), lambda query, _: original.rank(query)
    ).text


def rows(text, query):
    title, _, *found = answer(text, sql=query).split("\n")
    assert title.startswith("[SQL over"), (title, _, found)
    return found
