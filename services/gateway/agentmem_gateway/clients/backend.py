"""Calls to a back-end service. Each has a deadline, and goes to another replica if the first is dead."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

import grpc
from opentelemetry import trace

from agentmem_gateway.clients.replicas import Replica, Replicas
from agentmem_kv import rpc
from agentmem_kv.errors import Unavailable

Stub = TypeVar("Stub")
Request = TypeVar("Request")
Response = TypeVar("Response")
Unary = grpc.aio.UnaryUnaryMultiCallable
_MAX_ATTEMPTS = 3
_PATIENCE_S = 2.0


class _Dead(Unavailable):
    """The call did not reach a live replica, so another may take it."""


class Backend(Generic[Stub]):
    """One gRPC service of the replicas. Only calls that are safe to make twice may go through it."""

    def __init__(self, replicas: Replicas, make_stub: Callable[[grpc.aio.Channel], Stub]) -> None:
        self._replicas, self._make_stub = replicas, make_stub
        self._stubs: WeakKeyDictionary[Replica, Stub] = WeakKeyDictionary()

    async def call(
        self,
        method: "Callable[[Stub], Unary[Request, Response]]",
        request: Request,
        timeout_s: float,
        key: bytes | None = None,
    ) -> Response:
        """Calls with the same `key` go to the same replica, for as long as it lives."""
        for replica in self._attempts(key):
            try:
                response = await self._call(replica, method, request, timeout_s)
            except _Dead:
                continue
            if key:
                self._replicas.served(key, replica)
            return response
        raise self._none_left()

    async def upload(
        self,
        method: "Callable[[Stub], grpc.aio.StreamUnaryMultiCallable[Request, Response]]",
        requests: list[Request],
        timeout_s: float,
    ) -> Response:
        for replica in self._attempts(None):
            try:
                with self._watching(replica):
                    return await method(self._stub(replica))(
                        iter(requests), **self._replicas.call_options(timeout_s)
                    )
            except _Dead:
                continue
            except asyncio.CancelledError:
                # gRPC cancels an upload whose connection breaks between two pieces. This task goes on.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                self._replicas.trip(replica, "CANCELLED")
        raise self._none_left()

    async def stream(
        self,
        method: "Callable[[Stub], grpc.aio.UnaryStreamMultiCallable[Request, Response]]",
        request: Request,
        timeout_s: float | None,
    ) -> AsyncGenerator[Response, None]:
        async for replica in self._patient_attempts():
            call = method(self._stub(replica))(request, **self._replicas.call_options(timeout_s))
            begun = False
            try:
                with self._watching(replica):
                    async for response in call:
                        begun = True
                        yield response
                return
            except _Dead:
                if begun:
                    raise
            finally:
                call.cancel()
        raise self._none_left()

    @contextmanager
    def exchange(
        self, method: "Callable[[Stub], grpc.aio.StreamStreamMultiCallable[Request, Response]]", key: bytes
    ) -> "Iterator[grpc.aio.StreamStreamCall[Request, Response]]":
        """A call that stays open, in both directions."""
        if not (replicas := self._attempts(key)):
            raise self._none_left()
        call = method(self._stub(replicas[0]))(**self._replicas.call_options(None))
        try:
            with self._watching(replicas[0]):
                yield call
        finally:
            call.cancel()

    async def broadcast(
        self, method: "Callable[[Stub], Unary[Request, Response]]", request: Request, timeout_s: float
    ) -> None:
        """Calls every live replica, and ignores failures."""
        calls = (self._call(replica, method, request, timeout_s) for replica in self._replicas.available())
        await asyncio.gather(*calls, return_exceptions=True)

    async def _call(
        self,
        replica: Replica,
        method: "Callable[[Stub], Unary[Request, Response]]",
        request: Request,
        timeout_s: float,
    ) -> Response:
        with self._watching(replica):
            return await method(self._stub(replica))(request, **self._replicas.call_options(timeout_s))

    def _attempts(self, key: bytes | None) -> list[Replica]:
        return self._replicas.available(key)[:_MAX_ATTEMPTS]

    async def _patient_attempts(self) -> AsyncIterator[Replica]:
        """Tries once more after a wait, because a read cannot be degraded.

        A breaker may have opened only because this process was held up, and then it closes again soon.
        """
        for replica in self._attempts(None):
            yield replica
        await self._replicas.recovery(_PATIENCE_S)
        for replica in self._attempts(None):
            yield replica

    def _stub(self, replica: Replica) -> Stub:
        if (stub := self._stubs.get(replica)) is None:
            stub = self._stubs[replica] = self._make_stub(replica.channel)
        return stub

    def _none_left(self) -> Unavailable:
        trace.get_current_span().set_attribute("agentmem.unavailable", self._replicas.service)
        return Unavailable(f"The {self._replicas.service} service is unavailable")

    @contextmanager
    def _watching(self, replica: Replica) -> Iterator[None]:
        with rpc.calling(self._replicas.service):
            try:
                yield
            except grpc.aio.AioRpcError as error:
                if rpc.was_answered(error):
                    raise
                if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:  # It is alive, but full.
                    raise _Dead(f"The {self._replicas.service} service is overloaded") from error
                self._replicas.trip(replica, error.code().name)
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:  # The request has waited long enough.
                    raise
                raise _Dead(f"The {self._replicas.service} service is unavailable") from error
