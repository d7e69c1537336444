"""Server-sent events, as the HTML standard defines them.

Libraries give parsed events only, without comments. A stream that passes through must keep its exact
bytes, because engines send comments to keep a connection alive. So the framing is done here.
"""

from codecs import BOM_UTF8
from typing import NamedTuple

CONTENT_TYPE = "text/event-stream"
# A blank line ends an event. Whichever line ends a stream uses, a blank line holds one of these pairs.
_BLANK_LINES = (b"\n\n", b"\n\r", b"\r\r")


class Event(NamedTuple):
    data: bytes
    name: str = ""

    def to_bytes(self) -> bytes:
        """The data must be one line, as compact JSON is."""
        return (f"event: {self.name}\n".encode() if self.name else b"") + b"data: " + self.data + b"\n\n"


class Framer:
    """Cuts a stream between events, however its bytes were split on the way."""

    def __init__(self) -> None:
        # The start of an event whose end has not come yet.
        self.pending = bytearray()
        self._at_start = True

    def whole_events(self, piece: bytes) -> bytes:
        """The bytes of the events that this piece completes, unchanged."""
        searched = max(len(self.pending) - 1, 0)
        self.pending += piece
        blank = max(self.pending.rfind(pair, searched) for pair in _BLANK_LINES)
        if blank < 0:
            return b""
        end = blank + (3 if self.pending.startswith(b"\r\n", blank + 1) else 2)
        whole = bytes(self.pending[:end])
        del self.pending[:end]
        return whole

    def events(self, piece: bytes) -> list[Event]:
        """The events that this piece completes."""
        whole = self.whole_events(piece)
        if whole and self._at_start:
            whole, self._at_start = whole.removeprefix(BOM_UTF8), False
        events, name, data = [], b"", []
        for line in whole.splitlines():
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                name = value.removeprefix(b" ")
            elif not line:
                if data:
                    events.append(Event(b"\n".join(data), name.decode(errors="replace")))
                name, data = b"", []
        return events
