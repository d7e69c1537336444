"""Calls to a back-end service: each with a deadline, and tried on another replica when one is dead."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import grpc
from opentelemetry import trace

from agentmem_gateway.replicas import Replica, Replicas, Stub
from agentmem_kv import rpc
from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.metrics_pb2 import GetMetricsRequest
from agentmem_kv.internal.v1.metrics_pb2_grpc import MetricsServiceStub
from agentmem_kv.settings import Settings

Request = TypeVar("Request")
Response = TypeVar("Response")
Unary = grpc.aio.UnaryUnaryMultiCallable
_MAX_ATTEMPTS = 3
_PATIENCE_S = 2.0
_METRICS_TIMEOUT_S = 3.0


class _Dead(Unavailable):
    """The call did not reach a live replica, so another may take it."""


class Backend(Generic[Stub]):
    """Every call that goes through here can safely be made twice."""

    def __init__(self, service: str, settings: Settings, stub: Callable[[grpc.aio.Channel], Stub]) -> None:
        self.service, self._settings = service, settings
        self.replicas = Replicas(service, settings, stub)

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
                self.replicas.served(key, replica)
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
                    return await method(replica.stub)(iter(requests), **self._options(timeout_s))
            except _Dead:
                continue
        raise self._none_left()

    async def stream(
        self,
        method: "Callable[[Stub], grpc.aio.UnaryStreamMultiCallable[Request, Response]]",
        request: Request,
        timeout_s: float | None,
    ) -> AsyncGenerator[Response, None]:
        async for replica in self._patient_attempts():
            call, begun = method(replica.stub)(request, **self._options(timeout_s)), False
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

    async def broadcast(
        self, method: "Callable[[Stub], Unary[Request, Response]]", request: Request, timeout_s: float
    ) -> bool:
        """Whether every replica took it."""
        replicas = self.replicas.available()
        outcomes = await asyncio.gather(
            *(self._call(each, method, request, timeout_s) for each in replicas), return_exceptions=True
        )
        return 0 < len(replicas) == len(self.replicas.all) and not any(
            isinstance(each, BaseException) for each in outcomes
        )

    async def metrics(self) -> bytes:
        """One replica's page, or nothing."""
        for replica in self.replicas.available()[:1]:
            try:
                stub = MetricsServiceStub(replica.channel)
                return (await stub.GetMetrics(GetMetricsRequest(), **self._options(_METRICS_TIMEOUT_S))).page
            except grpc.RpcError:
                break
        return b""

    async def _call(
        self,
        replica: Replica[Stub],
        method: "Callable[[Stub], Unary[Request, Response]]",
        request: Request,
        timeout_s: float,
    ) -> Response:
        with self._watching(replica):
            return await method(replica.stub)(request, **self._options(timeout_s))

    def _attempts(self, key: bytes | None) -> list[Replica[Stub]]:
        return self.replicas.available(key)[:_MAX_ATTEMPTS]

    async def _patient_attempts(self) -> AsyncIterator[Replica[Stub]]:
        """A read has no degraded form. A breaker may be open only because this process was itself held up."""
        for replica in self._attempts(None):
            yield replica
        await self.replicas.recovery(_PATIENCE_S)
        for replica in self._attempts(None):
            yield replica

    def _options(self, timeout_s: float | None) -> dict[str, Any]:
        return {"timeout": timeout_s, "metadata": rpc.metadata(self._settings)}

    def _none_left(self) -> Unavailable:
        trace.get_current_span().set_attribute("agentmem.unavailable", self.service)
        return Unavailable(f"The {self.service} service is unavailable")

    @contextmanager
    def _watching(self, replica: Replica[Stub]) -> Iterator[None]:
        with rpc.calling(self.service):
            try:
                yield
            except grpc.aio.AioRpcError as error:
                if rpc.was_answered(error):
                    raise
                if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:  # It is alive, but full.
                    raise _Dead(f"The {self.service} service is overloaded") from None
                self.replicas.trip(replica, error.code().name)
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:  # The request has waited long enough.
                    raise
                raise _Dead(f"The {self.service} service is unavailable") from None
