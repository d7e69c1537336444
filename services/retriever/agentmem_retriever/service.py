"""The retriever's gRPC face."""

import gc

import grpc

from agentmem_kv import exact_json, rpc
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.internal.v1 import retriever_pb2 as pb
from agentmem_kv.internal.v1 import retriever_pb2_grpc as pb_grpc
from agentmem_kv.settings import Settings
from agentmem_kv.text import decode, encode
from agentmem_kv.tokens import Tokenizers
from agentmem_retriever import recall
from agentmem_retriever.follow_up import better_than_shown
from agentmem_retriever.library import Library
from agentmem_retriever.original import Original
from agentmem_retriever.search.query import Query
from agentmem_retriever.view import Excerpt, Style, write_evidence, write_view

Context = grpc.ServicerContext


class Servicer(pb_grpc.RetrieverServiceServicer):
    def __init__(self, library: Library) -> None:
        self._library = library
        self._tokenizers = Tokenizers()

    def BuildView(self, request: pb.BuildViewRequest, context: Context) -> pb.BuildViewResponse:
        original, query = self._original(request.subject), _query(request.query)
        view = write_view(original, query, original.rank(query), self._style(request.subject, request.style))
        return pb.BuildViewResponse(excerpt=_excerpt(view))

    def FollowUp(self, request: pb.FollowUpRequest, context: Context) -> pb.FollowUpResponse:
        query, offers = _query(request.query), []
        for position, subject in enumerate(request.subjects):
            original = self._original(subject)
            ranking = original.rank(query)
            if (better := better_than_shown(original, ranking, list(subject.shown))).any():
                offers.append((ranking.coverage[better].max(), position, original, ranking, better))
        if not offers:
            return pb.FollowUpResponse()
        _, position, original, ranking, better = max(offers, key=lambda offer: offer[:2])
        evidence = write_evidence(
            original, ranking, better, self._style(request.subjects[position], request.style)
        )
        return pb.FollowUpResponse(subject=position, excerpt=_excerpt(evidence or Excerpt("")))

    def Recall(self, request: pb.RecallRequest, context: Context) -> pb.RecallResponse:
        original = self._original(request.subject)
        call = recall.RecallCall(
            **{name: decode(getattr(request, name)) for name in ("sql", "path", "lines", "grep", "query")},
            offset=request.offset,
            room_tokens=request.room_tokens if request.HasField("room_tokens") else None,
            shown=list(request.subject.shown),
        )
        answer = recall.recall(original, call, self._style(request.subject, request.style), original.rank)
        return pb.RecallResponse(excerpt=_excerpt(answer))

    def Resolve(self, request: pb.ResolveRequest, context: Context) -> pb.ResolveResponse:
        value = recall.resolve(self._original(request.subject), decode(request.fragment))
        try:
            return pb.ResolveResponse(value_json=exact_json.dumps(value))
        except RecursionError:
            raise InvalidRequest("the value is nested too deeply") from None

    def Forget(self, request: pb.ForgetRequest, context: Context) -> pb.ForgetResponse:
        self._library.forget(request.tenant, request.digest)
        return pb.ForgetResponse()

    def _original(self, subject: pb.Subject) -> Original:
        return self._library.get(subject.tenant, subject.digest)

    def _style(self, subject: pb.Subject, style: pb.Style) -> Style:
        return Style(
            subject.reference, style.budget_tokens, self._tokenizers.get(style.tokenizer), style.recall_tool
        )


def _query(query: pb.Query) -> Query:
    return Query(decode(query.question), decode(query.arguments), decode(query.remarks))


def _excerpt(excerpt: Excerpt) -> pb.Excerpt:
    return pb.Excerpt(text=encode(excerpt.text), shown=excerpt.shown, degraded=excerpt.degraded)


def run(settings: Settings) -> None:
    # Parsing makes millions of objects and no cycles. At the default, looking for cycles doubles its time.
    gc.set_threshold(200_000, 50, 100)
    with grpc.insecure_channel(settings.segment_store_address, options=rpc.CHANNEL_OPTIONS) as store:
        servicer = Servicer(Library(store))
        rpc.serve(
            settings.listen_address("retriever"),
            lambda server: pb_grpc.add_RetrieverServiceServicer_to_server(servicer, server),
        )
