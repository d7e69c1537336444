"""How references and omissions are spelled in a prompt, and what the store reads of a rendering."""

import hashlib
import json
import re

SCHEME = "mem://"
MIN_DIGITS = 12
DIGITS = re.compile(rf"[0-9a-fA-F]{{{MIN_DIGITS},64}}")
# Groups: the digits, and the fragment if there is one.
WHOLE_REFERENCE = re.compile(rf"{SCHEME}({DIGITS.pattern})(?:#(.*))?", re.DOTALL)
ANY_REFERENCE = re.compile(rf"{SCHEME}({DIGITS.pattern})(?![0-9a-fA-F])")

# U+22EF, unlike the ordinary ellipsis, hardly occurs in real text. That lets the gateway catch a
# model that is about to write an excerpt over the file that it came from.
GAP = "[⋯]"
OMISSION_MARKER = re.compile(r"\[⋯(?:\]| [^\]\n]{1,200}\])")

# A longer original is large. It is parsed apart, and waits for its tenant's other large ones.
LARGE_CHARS = 250_000

# How a folded segment starts, and each of its sections.
SEGMENT_TITLE = "# Folded steps "
SEGMENT_HEADING = "## Step "


def omission(what: str) -> str:
    return f"[⋯ {what}]"


def rendering_version(rendering: bytes) -> bytes:
    """How the store and the gateway tell one rendering of a node from another."""
    return hashlib.sha256(rendering).digest()[:12]


def folded_segments(rendering: bytes) -> list[str] | None:
    """The digests of the segments of a stored rendering's fold, or None if it has no fold."""
    fold = json.loads(rendering).get("fold")
    return fold and [segment["original"]["digest"] for segment in fold["segments"]]


def has_hidden_rounds(rendering: bytes) -> bool:
    return bool(json.loads(rendering).get("own_index"))
