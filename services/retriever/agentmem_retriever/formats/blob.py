"""Encoded or binary data, which is described and not excerpted."""

import base64
import re

from agentmem_kv.references import omission
from agentmem_retriever.units.document import Document, Layout, Source, Unit
from agentmem_retriever.units.splitting import add_line

_ENCODED_LINE = re.compile(r"[A-Za-z0-9+/_-]{40,}={0,2}")
_DATA_URL = re.compile(r"data:[\w.+/-]+(?:;[\w=-]+)*;base64,")
_HEX = re.compile(r"[0-9a-fA-F]+")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd\udc80-\udcff]")
_SIGNATURES = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"GIF8": "a GIF image",
    b"%PDF": "a PDF file",
    b"PK\x03\x04": "a ZIP archive",
    b"\x1f\x8b": "gzip data",
    b"RIFF": "a RIFF file",
}


def read(source: Source) -> Document | None:
    start = source.text[:4000]
    if len(_CONTROL.findall(start)) > len(start) // 10:
        return _described("binary data", len(source.text))
    if start.count(" ") > len(start) // 20:
        return None
    lines = [_DATA_URL.sub("", line.strip(), count=1) for line in source.lines]
    encoded = [line for line in lines if _ENCODED_LINE.fullmatch(line)]
    chars = sum(map(len, encoded))
    if chars < len(source.text) * 0.9 or len({len(line) for line in encoded}) > 3:
        return None
    head = "".join(encoded[:40])[:2000]
    if _HEX.fullmatch(head):
        # Lines as long as a hash are more likely a list of them.
        return None if len(encoded[0]) in (40, 64, 128) else _described("hexadecimal data", chars)
    if len(set(head)) < 30 and not head.startswith("AAAA"):
        return None
    first_bytes = base64.urlsafe_b64decode(head[:16])
    holds = next((f" of {name}" for sign, name in _SIGNATURES.items() if first_bytes.startswith(sign)), "")
    document = _described(f"base64{holds}", chars)
    for number, line in enumerate(lines, 1):
        if line and not _ENCODED_LINE.fullmatch(line):
            add_line(document, line, number)
    return document


def _described(kind: str, chars: int) -> Document:
    description = Unit(omission(f"{chars} characters of {kind}"), pinned=True)
    return Document(kind, Layout(gap=""), [description])
