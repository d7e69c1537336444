"""Calling the retriever's servicer in this process, with a store that holds one text."""

from contextlib import closing
from types import SimpleNamespace

from agentmem_kv.internal.v1 import retriever_pb2 as pb
from agentmem_kv.settings import Settings
from agentmem_kv.text import decode, encode
from agentmem_kv.tokens import ESTIMATE, Tokenizers
from agentmem_retriever.originals.library import Library
from agentmem_retriever.ranking.profiles import Ranker
from agentmem_retriever.semantic.stages import Stages
from agentmem_retriever.service import Servicer

REF = "mem://0123456789ab"
SUBJECT = pb.Subject(tenant="t", digest="d", reference=REF)
FAST = Settings(profile="fast")


def servicer(text, stages, settings=FAST):
    store = SimpleNamespace(original=lambda tenant, digest: text)
    return Servicer(Ranker(settings, stages), Library(store, settings.data_dir), stages, None, Tokenizers())


def view_from(retriever, question, budget):
    request = pb.BuildViewRequest(
        subject=SUBJECT,
        query=pb.Query(question=encode(question)),
        style=pb.Style(budget_tokens=budget, recall_tool="recall"),
    )
    written = decode(retriever.BuildView(request, None).excerpt.text)
    assert ESTIMATE.count(written) <= budget
    return written


def view(text, question="", budget=500):
    with closing(Stages(FAST)) as stages:
        return view_from(servicer(text, stages), question, budget)


def answer(text, **selectors):
    request = pb.RecallRequest(
        subject=SUBJECT,
        style=pb.Style(budget_tokens=1000),
        **{name: encode(value) for name, value in selectors.items()},
    )
    with closing(Stages(FAST)) as stages:
        return decode(servicer(text, stages).Recall(request, None).excerpt.text)


def rows(text, query):
    title, _, *found = answer(text, sql=query).split("\n")
    assert title.startswith("[SQL over"), (title, _, found)
    return found
