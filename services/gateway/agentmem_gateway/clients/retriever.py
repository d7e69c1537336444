"""The retriever's client."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from agentmem_gateway.clients.backend import Backend, Request, Response, Unary
from agentmem_gateway.clients.features import Answer, Features
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.conversation.stored import Shown
from agentmem_kv.internal.v1 import retriever_pb2 as pb
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.internal.v1.retriever_pb2_grpc import RetrieverServiceStub
from agentmem_kv.references import LARGE_CHARS
from agentmem_kv.settings import Profile
from agentmem_kv.text import decode, encode

if TYPE_CHECKING:
    from agentmem_kv.internal.v1.retriever_pb2_grpc import RetrieverServiceAsyncStub

PART = "retriever"
# For each tenant and retriever: the calls at one time, and the new large results among them.
_CALLS = 16
_LARGE_RESULTS = 2


@dataclass(frozen=True)
class Excerpt:
    text: str
    shown: Shown
    # The retriever's own parts that failed, such as its models.
    degraded: Sequence[str] = ()
    form: pb.Form.ValueType = pb.FORM_UNSPECIFIED
    # What kind of working material the retriever found it to be, if any.
    material: str = ""
    # The size of the text, if the retriever has counted it with the tokenizer that was asked for.
    tokens: int = 0


class Retriever:
    """All calls about one original go to the same replica, so that only one replica indexes it."""

    def __init__(self, replicas: Replicas, profile: Profile) -> None:
        self._replicas = replicas
        self._backend = Backend(replicas, lambda channel: RetrieverServiceStub(channel))
        self._features = Features(replicas)
        # `thorough` waits until a whole result has been embedded.
        self._timeout_s = 600.0 if profile == "thorough" else 60.0
        self._shares: dict[tuple[str, int, int], asyncio.Semaphore] = {}
        self._forgetting: set[asyncio.Task[None]] = set()

    def turn(self, tenant: str, chars: int) -> AbstractAsyncContextManager[None]:
        """A new large result waits here, where it holds no thread and no deadline runs."""
        return self._share(tenant, _LARGE_RESULTS) if chars > LARGE_CHARS else nullcontext()

    def _share(self, tenant: str, per_replica: int) -> asyncio.Semaphore:
        key = tenant, per_replica, max(len(self._replicas.all), 1)
        return self._shares.get(key) or self._shares.setdefault(key, asyncio.Semaphore(key[1] * key[2]))

    async def _call(
        self,
        tenant: str,
        method: "Callable[[RetrieverServiceAsyncStub], Unary[Request, Response]]",
        request: Request,
        key: bytes | None = None,
    ) -> Response:
        async with self._share(tenant, _CALLS):
            return await self._backend.call(method, request, self._timeout_s, key)

    async def view(
        self,
        tenant: str,
        original: Shown,
        query: pb.Query,
        style: pb.Style,
        addition: pb.Addition.ValueType = pb.ADDITION_UNSPECIFIED,
        *,
        data_tokens: int = 0,
        working_tokens: int = 0,
        presumed: str = "",
        data: bytes = b"",
    ) -> Excerpt:
        """An original that fits the size for its kind comes back complete. `data` spares reading it."""
        request = pb.BuildViewRequest(
            subject=_subject(tenant, original),
            query=query,
            style=style,
            addition=addition,
            data_tokens=data_tokens,
            working_tokens=working_tokens,
            presumed_material=presumed,
            data=data,
        )
        response = await self._call(tenant, lambda stub: stub.BuildView, request, _key(original))
        return replace(_excerpt(original, response.excerpt), form=response.form, material=response.material)

    async def follow_up(
        self, tenant: str, originals: Sequence[Shown], query: pb.Query, style: pb.Style
    ) -> Excerpt | None:
        """Each replica is asked about its own originals. If two offers are equal, the later original wins."""

        async def offer(group: list[Shown]) -> tuple[float, int, Excerpt]:
            subjects = [_subject(tenant, original) for original in group]
            request = pb.FollowUpRequest(subjects=subjects, query=query, style=style)
            response = await self._call(tenant, lambda stub: stub.FollowUp, request, _key(group[0]))
            chosen = group[response.subject]
            return response.coverage, originals.index(chosen), _excerpt(chosen, response.excerpt)

        groups = self._by_replica(originals)
        offers = [await offer(groups[0])] if len(groups) == 1 else await asyncio.gather(*map(offer, groups))
        _, _, best = max(offers, key=lambda offered: offered[:2])
        return best if best.text else None

    async def recall(self, tenant: str, original: Shown, request: pb.RecallRequest) -> Excerpt:
        request.subject.CopyFrom(_subject(tenant, original))
        response = await self._call(tenant, lambda stub: stub.Recall, request, _key(original))
        return _excerpt(original, response.excerpt)

    async def locate(
        self, tenant: str, originals: Sequence[Shown], *, grep: bytes = b"", question: bytes = b""
    ) -> list[Shown]:
        """The originals that hold what is sought, best first. A tie goes to the later original.

        A single original is returned without being searched.
        """
        if len(originals) < 2:
            return list(originals)
        subjects = [_subject(tenant, original.named_only()) for original in originals]
        request = pb.LocateRequest(subjects=subjects, grep=grep, question=question)
        scores = (await self._call(tenant, lambda stub: stub.Locate, request)).scores
        return [originals[index] for score, index in sorted(zip(scores, count()), reverse=True) if score]

    async def resolve(self, tenant: str, original: Shown, fragment: str) -> str:
        """The part of the original that a reference's fragment names, as JSON."""
        request = pb.ResolveRequest(subject=_subject(tenant, original), fragment=encode(fragment))
        response = await self._call(tenant, lambda stub: stub.Resolve, request, _key(original))
        return response.value_json

    async def find_memories(self, request: pb.FindMemoriesRequest, key: bytes) -> pb.FindMemoriesResponse:
        """Searches with the same key go to the same replica."""
        return await self._call(request.actor.tenant, lambda stub: stub.FindMemories, request, key)

    async def perform(self, actor: Actor, request: Message, response: type[Answer], key: str) -> Answer:
        """One of a feature's operations. Those with the same key go to the same replica."""
        async with self._share(actor.tenant, _CALLS):
            return await self._features.perform(actor, request, response, self._timeout_s, key.encode())

    async def forget(self, tenant: str, digest: str) -> None:
        request = pb.ForgetRequest(tenant=tenant, digest=digest)
        await self._backend.broadcast(lambda stub: stub.Forget, request, self._timeout_s)

    def forget_soon(self, tenant: str, digest: str) -> None:
        self._forgetting.add(task := asyncio.create_task(self.forget(tenant, digest)))
        task.add_done_callback(self._forgetting.discard)

    def _by_replica(self, originals: Sequence[Shown]) -> list[list[Shown]]:
        groups: dict[object, list[Shown]] = {}
        for original in originals:
            replica = next(iter(self._replicas.available(_key(original))), None)
            groups.setdefault(replica, []).append(original)
        return list(groups.values())


def _key(original: Shown) -> bytes:
    return original.digest.encode()


def _subject(tenant: str, original: Shown) -> pb.Subject:
    return pb.Subject(
        tenant=tenant,
        digest=original.digest,
        reference=original.reference,
        shown=original.units,
        first_line=original.first_line,
    )


def _excerpt(original: Shown, excerpt: pb.Excerpt) -> Excerpt:
    shown = replace(original, units=tuple(excerpt.shown))
    return Excerpt(decode(excerpt.text), shown, tuple(excerpt.degraded), tokens=excerpt.tokens)
