"""Finding the episodes that a deletion must take along."""

import html
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import sqlalchemy as sa

from agentmem_kv.echoes import words_of
from agentmem_kv.errors import Corrupt
from agentmem_kv.text import decode
from agentmem_segment_store import originals
from agentmem_segment_store.memory import rows
from agentmem_segment_store.memory.rows import Stored
from agentmem_segment_store.schema import memories, nodes, sources

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_LONGEST_WORD_BYTES = 200


def of_conversations(connection: sa.Connection, tenant: str, ids: Collection[str]) -> list[Stored]:
    """Their episodes and what was derived from those, by the starts of their ids in hex.

    Only a memory's body names its conversation, so all are read.
    """
    if not ids:
        return []
    starts = tuple(ids)
    listed = connection.execute(sa.select(*rows.COLUMNS).filter_by(tenant=tenant, key_id=None))
    return [
        stored
        for stored in filter(None, map(rows.unpacked, listed))
        if (stored.memory.kind == "episode" or stored.memory.derived_from)
        and stored.memory.source.conversation.startswith(starts)
    ]


def quoting(connection: sa.Connection, tenant: str, digest: str) -> tuple[list[str], set[str]]:
    """The ids of the replies and calls that took a word from an original, and of its conversations.

    A word does not count if the user had said it, or anyone had before the original came.
    """
    copies = rows.select(connection, tenant, memories.c.digest == digest)
    showing = (
        sa.select(nodes.c.conversation_id)
        .join(sources)
        .where(sources.c.tenant == tenant, sources.c.digest == digest)
    )
    ids = {
        *(found.hex() for found in connection.scalars(showing)),
        *(s.memory.source.conversation for s in copies),
    }
    by_conversation, new_words = defaultdict[str, list[Stored]](list), dict[str, frozenset[str]]()
    for stored in of_conversations(connection, tenant, ids - {""}):
        by_conversation[stored.memory.source.conversation].append(stored)
    for conversation, episodes in by_conversation.items():
        times = [copy.memory.time_ms for copy in copies if copy.memory.source.conversation == conversation]
        new_words.update(_new_words(episodes, min(times, default=0)))
    taken = _held(
        digest, originals.frames(connection, tenant, digest), frozenset().union(*new_words.values())
    )
    return [memory_id for memory_id, words in new_words.items() if words & taken], ids


def _new_words(episodes: Iterable[Stored], since_ms: int) -> Iterator[tuple[str, frozenset[str]]]:
    known = set[str]()
    for stored in sorted(episodes, key=lambda stored: (stored.memory.time_ms, stored.seq)):
        text = decode(stored.memory.text)
        if stored.memory.derived_from:  # Its source may have been evicted.
            yield stored.memory.id, words_of(f"{text} {stored.memory.quote} {stored.memory.value}") - known
        elif text.startswith("user: ") or stored.memory.time_ms < since_ms:
            known |= words_of(text)
        elif text.startswith("tool "):  # Its arguments are the model's words.
            yield stored.memory.id, words_of(text.partition("(")[2].partition("): ")[0]) - known
        else:
            yield stored.memory.id, words_of(text) - known


def _held(digest: str, frames: list[bytes], words: frozenset[str]) -> frozenset[str]:
    """Those of the words that the original has, also behind escapes. If it is damaged, it may have any."""
    held, tail = frozenset[str](), b""
    try:
        for piece in originals.checked(digest, frames) if words else ():
            text, tail = (tail + piece).decode(errors="replace"), piece[-_LONGEST_WORD_BYTES:]
            plain = html.unescape(_ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text))
            held |= words & (words_of(text) | words_of(plain))
    except Corrupt:
        return words
    return held
