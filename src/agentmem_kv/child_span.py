"""A span that follows its parent's sampling decision, and does nothing until it ends.

A request has a dozen such spans, in four processes. The SDK's own check and lock every attribute,
which came to more than 2 ms a request.
"""

import random
import time
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, Status, StatusCode


class ChildSpan(NonRecordingSpan):
    def __init__(
        self,
        name: str,
        kind: SpanKind,
        parent: SpanContext,
        start_ns: int | None,
        finish: Callable[..., None],
    ) -> None:
        """`finish` takes the arguments of the SDK's ReadableSpan."""
        ids = SpanContext(
            parent.trace_id, random.getrandbits(64) or 1, False, parent.trace_flags, parent.trace_state
        )
        super().__init__(ids)
        self._finish = finish
        self._attributes: dict[str, Any] = {}
        self._fields = {
            "name": name,
            "kind": kind,
            "context": ids,
            "parent": parent,
            "start_time": start_ns or time.time_ns(),
        }

    def is_recording(self) -> bool:
        return True

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._attributes.update(attributes)

    def set_attribute(self, key: str, value: Any) -> None:
        self._attributes[key] = value

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self._fields["status"] = status if isinstance(status, Status) else Status(status, description)

    def end(self, end_time: int | None = None) -> None:
        self._finish(**self._fields, attributes=self._attributes, end_time=end_time or time.time_ns())
