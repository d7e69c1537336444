"""The retriever's client."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import grpc

from agentmem_gateway.caller import Caller
from agentmem_gateway.rendering import Shown
from agentmem_kv import rpc
from agentmem_kv.internal.v1 import retriever_pb2 as pb
from agentmem_kv.internal.v1.retriever_pb2_grpc import RetrieverServiceStub
from agentmem_kv.settings import Profile
from agentmem_kv.text import decode, encode

PART = "retriever"


@dataclass(frozen=True)
class Excerpt:
    text: str
    shown: Shown


class Retriever:
    def __init__(self, channel: grpc.aio.Channel, profile: Profile) -> None:
        self._stub = RetrieverServiceStub(channel)
        # `thorough` waits until a whole result has been embedded.
        self._timeout_s = 600.0 if profile == "thorough" else 60.0

    async def view(self, caller: Caller, original: Shown, query: pb.Query, style: pb.Style) -> Excerpt:
        request = pb.BuildViewRequest(subject=_subject(caller, original), query=query, style=style)
        with rpc.calling(PART):
            response = await self._stub.BuildView(request, timeout=self._timeout_s)
        return _excerpt(caller, original, response.excerpt)

    async def follow_up(
        self, caller: Caller, originals: Sequence[Shown], query: pb.Query, style: pb.Style
    ) -> Excerpt | None:
        subjects = [_subject(caller, each) for each in originals]
        with rpc.calling(PART):
            response = await self._stub.FollowUp(
                pb.FollowUpRequest(subjects=subjects, query=query, style=style), timeout=self._timeout_s
            )
        excerpt = _excerpt(caller, originals[response.subject], response.excerpt)
        return excerpt if excerpt.text else None

    async def recall(self, caller: Caller, original: Shown, request: pb.RecallRequest) -> Excerpt:
        request.subject.CopyFrom(_subject(caller, original))
        with rpc.calling(PART):
            response = await self._stub.Recall(request, timeout=self._timeout_s)
        return _excerpt(caller, original, response.excerpt)

    async def resolve(self, caller: Caller, original: Shown, fragment: str) -> str:
        """The part that a fragment names, as JSON."""
        request = pb.ResolveRequest(subject=_subject(caller, original), fragment=encode(fragment))
        with rpc.calling(PART):
            return (await self._stub.Resolve(request, timeout=self._timeout_s)).value_json

    async def forget(self, caller: Caller, digest: str) -> None:
        with rpc.calling(PART):
            await self._stub.Forget(
                pb.ForgetRequest(tenant=caller.tenant, digest=digest), timeout=self._timeout_s
            )


def _subject(caller: Caller, original: Shown) -> pb.Subject:
    return pb.Subject(
        tenant=caller.tenant, digest=original.digest, reference=original.reference, shown=original.units
    )


def _excerpt(caller: Caller, original: Shown, excerpt: pb.Excerpt) -> Excerpt:
    caller.degraded.update(excerpt.degraded)
    return Excerpt(decode(excerpt.text), replace(original, units=tuple(excerpt.shown)))
