"""What the services agree on about memories."""

import hashlib
import re
from datetime import UTC, datetime, timedelta

from agentmem_kv.text import dump_json
from agentmem_kv.v1.memory_pb2 import Memory

KINDS = ("episode", "fact", "procedure")
PRIVATE, SHARED = "private", "shared"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ID_DIGITS = 24
NAME_CHARS = 512
PINNED_BYTES = 8000
# Text that shows memories to a model holds this, so that it is not remembered a second time.
MARK = "agentmem-kv memory"
WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_FILLERS = frozenset(
    "a an and are as assistant at be but by can do for from has have i if in is it my not of on or our s so "
    "that the there this to tool use user was we were will with you your withheld".split()
)


def hashed(*fields: str) -> bytes:
    """Names are anyone's text, and may hold what a database refuses."""
    return hashlib.sha256(dump_json(fields).encode()).digest()[:16]


def derived_id(*fields: str) -> str:
    return hashed(*fields).hex()[:ID_DIGITS]


def revision(memory_id: str, seq: int) -> str:
    return f"{memory_id}-{seq}"


def id_of(revision: str) -> str:
    return revision.partition("-")[0]


def scope_digest(scope_id: bytes) -> str:
    """Stands for all of a scope's vectors in an erasure."""
    return f"scope-{scope_id.hex()}"


def words_of(text: str) -> frozenset[str]:
    """The words by which one text is seen to repeat another."""
    return frozenset(word.lower() for word in WORD.findall(text)) - _FILLERS


def is_visible(memory: Memory, owner: str) -> bool:
    return memory.visibility != PRIVATE or memory.owner == owner


def moment(time_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=time_ms)


def iso_time(time_ms: int) -> str:
    spelled = moment(time_ms).isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds")
    return spelled.replace("+00:00", "Z")
