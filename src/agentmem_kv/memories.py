"""What the services agree on about memories."""

import hashlib
import re
import secrets
import time
from datetime import datetime, timedelta

from agentmem_kv.echoes import MARK
from agentmem_kv.text import decode, dump_json
from agentmem_kv.times import EPOCH
from agentmem_kv.v1.memory_pb2 import Memory

# The kinds that the API has. Inside the services, a memory's public `form` is a kind of its own.
SAVED_KINDS = ("episode", "fact", "procedure")
KIND_OF_FORM = {"summary": "episode", "profile": "fact"}
KINDS = (*SAVED_KINDS, *KIND_OF_FORM)
# The subject of a fact about a memory's own owner.
USER = "user"
PRIVATE, SHARED = "private", "shared"
PRIVATE_TAG = "<private>"
ID_DIGITS = 24
ID = re.compile(rf"[0-9a-f]{{{ID_DIGITS}}}")
NAME_CHARS = 512
PINNED_BYTES = 8000
_PLAIN_WORD = re.compile(r"(?<!\w)-?\w+(?:[.,]\d+)*[+#%]*")
_UNSAID = frozenset("a an the is are am has have s now currently".split())


def hashed(*fields: str) -> bytes:
    """Names are anyone's text, and may hold what a database refuses."""
    return hashlib.sha256(dump_json(fields).encode()).digest()[:16]


def new_id() -> str:
    return secrets.token_hex(ID_DIGITS // 2)


def derived_id(*fields: str) -> str:
    return hashed(*fields).hex()[:ID_DIGITS]


def revision(memory_id: str, seq: int) -> str:
    return f"{memory_id}-{seq}"


def is_revision(name: str) -> bool:
    return bool(ID.fullmatch(id_of(name)))


def id_of(revision: str) -> str:
    return revision.partition("-")[0]


def seq_of(revision: str) -> int:
    return int(revision.partition("-")[2])


def scope_digest(scope_id: bytes) -> str:
    """Stands for all of a scope's vectors in an erasure."""
    return f"scope-{scope_id.hex()}"


def quoted_ids(text: str) -> list[str]:
    """The memories that a text shows under their labels."""
    return re.findall(rf", id ({ID.pattern}):", text) if MARK in text else []


def as_private(text: str) -> str:
    """Marks text for a model, so that capture leaves it and its echoes out."""
    return f"{PRIVATE_TAG}\n{text.replace('</private>', '</ private>')}\n</private>"


def has_expired(memory: Memory) -> bool:
    return memory.HasField("expires_at_ms") and memory.expires_at_ms <= time.time() * 1000


def is_tool_result(memory: Memory) -> bool:
    return memory.kind == "episode" and memory.text.startswith(b"tool ") and bool(memory.source.node)


def split_result(result: Memory) -> tuple[str, str]:
    """A tool result's call, as `name(arguments)`, and its output."""
    call, _, output = decode(result.text).removeprefix("tool ").partition("): ")
    return f"{call})", output


def is_statement(memory: Memory) -> bool:
    return memory.kind == "fact" and bool(memory.subject)


def is_about_user(fact: Memory) -> bool:
    return plainly(fact.subject) == USER


def plainly(phrase: str) -> str:
    """Equal for phrases that differ only in case, punctuation, articles, "is" and "has"."""
    *words, last = _PLAIN_WORD.findall(phrase.casefold()) or [phrase]
    # As the last word, "A" is a name.
    return " ".join([*(word for word in words if word not in _UNSAID), last])


def plain_relation(relation: str) -> str:
    """Also equal for "now lives in" and "live in"."""
    return " ".join(word.removesuffix("s") for word in plainly(relation).split() if word not in _UNSAID)


def statement(memory: Memory) -> bytes:
    """A fact's text, from its three parts."""
    return f"{memory.subject} {memory.relation} {memory.value}".encode()


def moment(time_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=time_ms)


def iso_time(time_ms: int) -> str:
    spelled = moment(time_ms).isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds")
    return spelled.replace("+00:00", "Z")
