"""The one error tree. Each class knows its HTTP and gRPC status."""

from typing import ClassVar

from grpc import StatusCode


class AgentMemError(Exception):
    http_status: ClassVar[int] = 500
    grpc_status: ClassVar[StatusCode] = StatusCode.INTERNAL

    def __init__(self, message: str, *, param: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        # Further members for the error's JSON.
        self.facts: dict[str, object] = {}


class InvalidRequest(AgentMemError):
    http_status = 400
    grpc_status = StatusCode.INVALID_ARGUMENT


class Unauthenticated(AgentMemError):
    http_status = 401
    grpc_status = StatusCode.UNAUTHENTICATED


class Forbidden(AgentMemError):
    http_status = 403
    grpc_status = StatusCode.PERMISSION_DENIED


class NotFound(AgentMemError):
    http_status = 404
    grpc_status = StatusCode.NOT_FOUND


class Conflict(AgentMemError):
    http_status = 409
    grpc_status = StatusCode.ABORTED


class TooLarge(AgentMemError):
    http_status = 413
    grpc_status = StatusCode.RESOURCE_EXHAUSTED


class TooSlow(AgentMemError):
    http_status = 408
    grpc_status = StatusCode.DEADLINE_EXCEEDED


class Overloaded(AgentMemError):
    http_status = 429
    grpc_status = StatusCode.RESOURCE_EXHAUSTED

    def __init__(self, message: str, *, retry_after_s: int = 1) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class OverAllowance(Overloaded):
    """Unlike other overloads, this does not pass in a moment, so a client should not try again by itself."""


class Corrupt(AgentMemError):
    grpc_status = StatusCode.DATA_LOSS


class Unavailable(AgentMemError):
    """A part is down, and trying again may help."""

    http_status = 503
    grpc_status = StatusCode.UNAVAILABLE


class DiskFull(Unavailable):
    WORDS: ClassVar[str] = "The store's disk is full"

    def __init__(self, message: str = "") -> None:
        super().__init__(message or f"{self.WORDS}. Delete stored data, or give it more room")


class EngineUnreachable(AgentMemError):
    http_status = 502
    grpc_status = StatusCode.UNAVAILABLE


class EngineTimeout(AgentMemError):
    http_status = 504
    grpc_status = StatusCode.DEADLINE_EXCEEDED


class StartupError(AgentMemError):
    """A service cannot start. The message tells the operator what to change."""
