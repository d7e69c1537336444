"""The retriever's gRPC face."""

import gc
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import grpc

from agentmem_kv import features, rpc, rpc_server
from agentmem_kv.internal.v1 import retriever_pb2 as pb
from agentmem_kv.internal.v1 import retriever_pb2_grpc as pb_grpc
from agentmem_kv.settings import Settings
from agentmem_kv.text import decode, encode
from agentmem_kv.tokens import Tokenizers
from agentmem_retriever.assets import operations as assets
from agentmem_retriever.assets.indexes import Indexes
from agentmem_retriever.assets.search import Search
from agentmem_retriever.forgetting import keep_forgetting
from agentmem_retriever.memory.finder import Finder
from agentmem_retriever.originals.library import Library
from agentmem_retriever.originals.original import Key, Original
from agentmem_retriever.originals.store import Store
from agentmem_retriever.ranking import locating
from agentmem_retriever.ranking.follow_up import best_offer
from agentmem_retriever.ranking.profiles import Ranker
from agentmem_retriever.search.query import Query
from agentmem_retriever.semantic.stages import Stages
from agentmem_retriever.telemetry import stage
from agentmem_retriever.views import recall
from agentmem_retriever.views.complete import fits_as_it_is, write_compact
from agentmem_retriever.views.control_tokens import without_gained_tokens
from agentmem_retriever.views.view import (
    Excerpt,
    Style,
    write_addition,
    write_evidence,
    write_view,
)

Context = grpc.ServicerContext
# Calls wait for their tenant's turn to parse. A gateway lets one tenant hold a quarter of these.
_WORKERS = 64


class Servicer(pb_grpc.RetrieverServiceServicer):
    def __init__(
        self, ranker: Ranker, library: Library, stages: Stages, finder: Finder, tokenizers: Tokenizers
    ) -> None:
        self._library, self._stages, self._finder = library, stages, finder
        self._ranker, self._tokenizers = ranker, tokenizers

    def BuildView(self, request: pb.BuildViewRequest, context: Context) -> pb.BuildViewResponse:
        with self._live() as started:
            original, query = self._original(request.subject, decode(request.data)), _query(request.query)
            style = self._style(request.subject, request.style)
            if request.addition:
                unseen, fill = original.unseen(request.subject.shown), request.addition == pb.ADDITION_MORE
                ranking = self._ranker.rank(
                    original, query, started, style.budget_tokens, unseen if fill else None
                )
                view = write_addition(original, query, ranking, unseen, style, fill=fill)
                return pb.BuildViewResponse(excerpt=_excerpt(view, original, style))
            document = original.document
            material = document.material or (request.presumed_material if document.is_text else "")
            limit_tokens = request.working_tokens if material else request.data_tokens
            if compact := write_compact(original, style, limit_tokens):
                form, view = pb.FORM_COMPACT, compact
            elif fits_as_it_is(original, style, limit_tokens):
                return pb.BuildViewResponse(form=pb.FORM_WHOLE, material=material)
            else:
                ranking = self._ranker.rank(original, query, started, style.budget_tokens)
                form, view = pb.FORM_UNSPECIFIED, write_view(original, query, ranking, style)
            return pb.BuildViewResponse(excerpt=_excerpt(view, original, style), form=form, material=material)

    def FollowUp(self, request: pb.FollowUpRequest, context: Context) -> pb.FollowUpResponse:
        with self._live() as started:
            known = [(self._original(subject), list(subject.shown)) for subject in request.subjects]
            if offer := best_offer(known, _query(request.query), self._ranker, started):
                style = self._style(request.subjects[offer.position], request.style)
                if evidence := write_evidence(
                    known[offer.position][0], offer.ranking, offer.units, offer.unseen, style
                ):
                    return pb.FollowUpResponse(
                        subject=offer.position,
                        excerpt=_excerpt(evidence, known[offer.position][0], style),
                        coverage=offer.coverage,
                    )
            return pb.FollowUpResponse()

    def Recall(self, request: pb.RecallRequest, context: Context) -> pb.RecallResponse:
        call = recall.RecallCall.of(request)
        with self._live() as started:
            original, style = self._original(request.subject), self._style(request.subject, request.style)
            answer = self._select(original, call, style) if call.selects else None
            if answer is None:
                unseen = original.unseen(request.subject.shown)
                ranking = self._ranker.rank(original, Query(call.query), started, style.budget_tokens, unseen)
                answer = recall.search(original, unseen, style, ranking)
            return pb.RecallResponse(excerpt=_excerpt(answer, original, style))

    def Locate(self, request: pb.LocateRequest, context: Context) -> pb.LocateResponse:
        texts = (self._library.text(each.tenant, each.digest) for each in request.subjects)
        if request.grep:
            return pb.LocateResponse(scores=locating.by_pattern(texts, decode(request.grep)))
        return pb.LocateResponse(scores=locating.by_question(list(texts), decode(request.question)))

    def Resolve(self, request: pb.ResolveRequest, context: Context) -> pb.ResolveResponse:
        value_json = self._library.apply(
            self._original(request.subject), recall.resolve, decode(request.fragment)
        )
        return pb.ResolveResponse(value_json=value_json)

    def Forget(self, request: pb.ForgetRequest, context: Context) -> pb.ForgetResponse:
        self._library.forget(request.tenant, request.digest)
        self._stages.forget(request.tenant, request.digest)
        return pb.ForgetResponse()

    def FindMemories(self, request: pb.FindMemoriesRequest, context: Context) -> pb.FindMemoriesResponse:
        with self._live():
            return self._finder.find(
                request, self._tokenizers.get(request.style.tokenizer) if request.HasField("style") else None
            )

    @contextmanager
    def _live(self) -> Iterator[float]:
        """Yields the time at which the request came."""
        with self._stages.background.live():
            yield time.monotonic()

    @stage("select")
    def _select(self, original: Original, call: recall.RecallCall, style: Style) -> Excerpt | None:
        return self._library.apply(original, recall.select, call, style)

    def _original(self, subject: pb.Subject, text: str = "") -> Original:
        return self._library.get(Key(subject.tenant, subject.digest, max(subject.first_line, 1)), text)

    def _style(self, subject: pb.Subject, style: pb.Style) -> Style:
        counter = self._tokenizers.get(style.tokenizer)
        return Style(
            subject.reference,
            style.budget_tokens,
            counter,
            style.recall_tool,
            counter.name == style.tokenizer,
        )


def _query(query: pb.Query) -> Query:
    return Query(decode(query.question), decode(query.arguments), decode(query.remarks))


def _excerpt(excerpt: Excerpt, original: Original, style: Style) -> pb.Excerpt:
    text = without_gained_tokens(excerpt.text, original.text, style.counter)
    tokens = excerpt.tokens if text == excerpt.text and style.is_exact else 0
    return pb.Excerpt(text=encode(text), shown=excerpt.shown, degraded=excerpt.degraded, tokens=tokens)


def run(settings: Settings) -> None:
    # Parsing makes millions of objects and few cycles, so looking for cycles often only costs time.
    gc.set_threshold(200_000, 50, 100)
    # A short call needs the interpreter lock many times, and must not wait long for it beside a parse.
    sys.setswitchinterval(0.001)
    with (
        rpc.open_channel(settings.segment_store_address, settings) as channel,
        closing(Stages(settings)) as stages,
        closing(Finder(store := Store(channel, settings), settings, stages)) as finder,
    ):
        library, stop = Library(store, settings.data_dir), threading.Event()
        ranker = Ranker(settings, stages)
        indexes = Indexes(store, library, Search(stages, ranker), settings)
        threading.Thread(
            target=keep_forgetting,
            args=(channel, settings, [library, finder, indexes], stages, stop),
            daemon=True,
        ).start()
        tokenizers = Tokenizers()

        def register(server: grpc.Server) -> None:
            servicer = Servicer(ranker, library, stages, finder, tokenizers)
            pb_grpc.add_RetrieverServiceServicer_to_server(servicer, server)
            features.serve(server, assets.Parts(indexes, tokenizers), assets.OPERATIONS)

        rpc_server.serve("retriever", settings, register, workers=_WORKERS)
        stop.set()
