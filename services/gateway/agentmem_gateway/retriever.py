"""The retriever's client."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from agentmem_gateway.backend import Backend
from agentmem_gateway.caller import Caller
from agentmem_gateway.shown import Shown
from agentmem_kv.internal.v1 import retriever_pb2 as pb
from agentmem_kv.internal.v1.retriever_pb2_grpc import RetrieverServiceStub
from agentmem_kv.settings import Settings
from agentmem_kv.text import decode, encode

PART = "retriever"


@dataclass(frozen=True)
class Excerpt:
    text: str
    shown: Shown


class Retriever:
    """An original's calls all go to one replica, which then has it indexed."""

    def __init__(self, settings: Settings) -> None:
        self.backend = Backend(PART, settings, lambda channel: RetrieverServiceStub(channel))
        # `thorough` waits until a whole result has been embedded.
        self.timeout_s = 600.0 if settings.profile == "thorough" else 60.0

    async def view(
        self,
        caller: Caller,
        original: Shown,
        query: pb.Query,
        style: pb.Style,
        addition: pb.Addition.ValueType = pb.ADDITION_UNSPECIFIED,
    ) -> Excerpt:
        request = pb.BuildViewRequest(
            subject=_subject(caller, original), query=query, style=style, addition=addition
        )
        response = await self.backend.call(
            lambda stub: stub.BuildView, request, self.timeout_s, _key(original)
        )
        return _excerpt(caller, original, response.excerpt)

    async def follow_up(
        self, caller: Caller, originals: Sequence[Shown], query: pb.Query, style: pb.Style
    ) -> Excerpt | None:
        """Each replica is asked about its own originals. Of equal offers, the latest original's wins."""

        async def offer(group: list[Shown]) -> tuple[float, int, Excerpt]:
            request = pb.FollowUpRequest(
                subjects=[_subject(caller, each) for each in group], query=query, style=style
            )
            response = await self.backend.call(
                lambda stub: stub.FollowUp, request, self.timeout_s, _key(group[0])
            )
            chosen = group[response.subject]
            return response.coverage, originals.index(chosen), _excerpt(caller, chosen, response.excerpt)

        groups = self._by_replica(originals)
        offers = [await offer(groups[0])] if len(groups) == 1 else await asyncio.gather(*map(offer, groups))
        excerpt = max(offers, key=lambda each: each[:2])[2]
        return excerpt if excerpt.text else None

    async def recall(self, caller: Caller, original: Shown, request: pb.RecallRequest) -> Excerpt:
        request.subject.CopyFrom(_subject(caller, original))
        response = await self.backend.call(lambda stub: stub.Recall, request, self.timeout_s, _key(original))
        return _excerpt(caller, original, response.excerpt)

    async def locate(
        self, caller: Caller, originals: Sequence[Shown], *, grep: bytes = b"", question: bytes = b""
    ) -> list[Shown]:
        """Those that hold what is sought: best first, and of equals the last. A single one is not read."""
        if len(originals) < 2:
            return list(originals)
        subjects = [_subject(caller, each.named_only()) for each in originals]
        request = pb.LocateRequest(subjects=subjects, grep=grep, question=question)
        scores = (await self.backend.call(lambda stub: stub.Locate, request, self.timeout_s)).scores
        return [originals[at] for score, at in sorted(zip(scores, count()), reverse=True) if score]

    async def resolve(self, caller: Caller, original: Shown, fragment: str) -> str:
        """The part that a fragment names, as JSON."""
        request = pb.ResolveRequest(subject=_subject(caller, original), fragment=encode(fragment))
        return (
            await self.backend.call(lambda stub: stub.Resolve, request, self.timeout_s, _key(original))
        ).value_json

    async def forget(self, caller: Caller, digest: str) -> None:
        request = pb.ForgetRequest(tenant=caller.tenant, digest=digest)
        await self.backend.broadcast(lambda stub: stub.Forget, request, self.timeout_s)

    def _by_replica(self, originals: Sequence[Shown]) -> list[list[Shown]]:
        groups: dict[object, list[Shown]] = {}
        for each in originals:
            groups.setdefault(next(iter(self.backend.replicas.available(_key(each))), None), []).append(each)
        return list(groups.values())


def _key(original: Shown) -> bytes:
    return original.digest.encode()


def _subject(caller: Caller, original: Shown) -> pb.Subject:
    return pb.Subject(
        tenant=caller.tenant, digest=original.digest, reference=original.reference, shown=original.units
    )


def _excerpt(caller: Caller, original: Shown, excerpt: pb.Excerpt) -> Excerpt:
    caller.degraded.update(excerpt.degraded)
    return Excerpt(decode(excerpt.text), replace(original, units=tuple(excerpt.shown)))
