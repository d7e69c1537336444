"""The content of a system message, and its one canonical spelling."""

import unicodedata
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Part:
    """See `Part` in canonicalizer.proto."""

    text: str | None
    index: int | None = None
    has_options: bool = False


Content = str | list[Part]


def canonical_content(content: Content) -> Content:
    if isinstance(content, str):
        return _canonical_text(content)
    if all(part.text is not None and not part.has_options for part in content):
        # vLLM joins text parts with a line feed too.
        return _canonical_text("\n".join(part.text or "" for part in content))
    return [part if part.text is None else replace(part, text=_canonical_text(part.text)) for part in content]


def _canonical_text(text: str) -> str:
    lines = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return "\n".join(line.rstrip(" \t") for line in lines).rstrip("\n")
