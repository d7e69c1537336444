"""The cases of the HTML standard's section on server-sent events."""

import pytest

from agentmem_gateway.wire.sse import Event, Framer


@pytest.mark.parametrize("size", [1, 2, 1000])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("stream", "events"),
    [
        (b"data: one\ndata: +2\n\n", [Event(b"one\n+2")]),
        (
            b": comment\n\ndata: a\nid: 1\n\ndata:b\nid\n\ndata:  c\n\n",
            [Event(b"a"), Event(b"b"), Event(b" c")],
        ),
        (b"data\n\ndata\ndata\n\ndata:", [Event(b""), Event(b"\n")]),
        (b"\xef\xbb\xbfdata: first\n\n\xef\xbb\xbfdata: not a field\n\n", [Event(b"first")]),
        (b"event: add\ndata: 1\n\nevent: empty\n\ndata: 2\n\n", [Event(b"1", "add"), Event(b"2")]),
        ("data: a\u2028b\x0cc\n\ndata: unfinished\n".encode(), [Event("a\u2028b\x0cc".encode())]),
    ],
)
def test_events_are_the_same_however_lines_end_and_bytes_are_split(stream, events, line_end, size):
    stream = stream.replace(b"\n", line_end)
    pieces = [stream[start : start + size] for start in range(0, len(stream), size)]
    reader, passer = Framer(), Framer()
    assert [event for piece in pieces for event in reader.events(piece)] == events
    assert b"".join(map(passer.whole_events, pieces)) + passer.pending == stream
