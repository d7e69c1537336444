"""Originals: compressed, per tenant, and addressed by their SHA-256."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa
import zstandard

from agentmem_kv import rights
from agentmem_kv.errors import Corrupt, NotFound
from agentmem_kv.references import MIN_DIGITS, SCHEME
from agentmem_kv.times import now_ms
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import original_chunks, original_readers, originals, parts


@dataclass(frozen=True)
class Stored:
    digest: str
    prefix: str
    is_new: bool = field(default=False, compare=False)


def put(
    database: Database, tenant: str, pieces: Iterable[bytes], held: Sequence[str] = (), reader: bytes = b""
) -> Stored:
    """`held` names the originals whose text this one holds. Raises NotFound if one has been deleted."""
    hasher, size_bytes, packed = hashlib.sha256(), 0, []
    for piece in pieces:
        hasher.update(piece)
        size_bytes += len(piece)
        packed.append(zstandard.compress(piece))
    digest = hasher.hexdigest()
    with database.write(tenant, durable=True, keys=[digest[:MIN_DIGITS]]) as connection:
        if missing(connection, tenant, set(held)):
            raise NotFound("A segment holds an original that has been deleted")
        key = {"tenant": tenant, "digest": digest}
        rivals = _sharing_first_digits(connection, tenant, digest)
        known = next((rival for rival in rivals if rival.digest == digest), None)
        stored = known or Stored(digest, _free_prefix(digest, rivals), is_new=True)
        # Storing it again makes it new, so that retention leaves it until its node is written.
        row = {"prefix": stored.prefix, "size_bytes": size_bytes, "created_ms": now_ms()}
        database.insert(connection, originals, [key | row], replace=True)
        database.insert(connection, parts, [key | {"part": each} for each in sorted({*held} - {digest})])
        database.insert(connection, original_readers, [key | {"reader": reader}] if reader else [])
        if known:
            if frames(connection, tenant, digest) == packed:
                return stored
            connection.execute(original_chunks.delete().filter_by(**key))  # What is there may be damaged.
        connection.execute(
            original_chunks.insert(),
            [key | {"position": position, "data": frame} for position, frame in enumerate(packed)],
        )
    return stored


def _free_prefix(digest: str, rivals: list[Stored]) -> str:
    prefixes = (digest[:length] for length in range(MIN_DIGITS, len(digest) + 1))
    return next(each for each in prefixes if not any(rival.digest.startswith(each) for rival in rivals))


def frames(connection: sa.Connection, tenant: str, digest: str) -> list[bytes]:
    chunks = sa.select(original_chunks.c.data).filter_by(tenant=tenant, digest=digest)
    return list(connection.scalars(chunks.order_by(original_chunks.c.position)))


def get(database: Database, tenant: str, prefix: str, reader: bytes = b"") -> Iterator[bytes]:
    """Without a reader, it is for an admin, or for a conversation that holds the original."""
    with database.read() as connection:
        digest = resolve(connection, tenant, prefix)
        allowed = original_readers.select().where(original_readers.c.reader.in_([reader, rights.EVERYONE]))
        if reader and not connection.execute(allowed.filter_by(tenant=tenant, digest=digest)).first():
            raise NotFound(f"{SCHEME}{prefix} is not stored")
        if not (packed := frames(connection, tenant, digest)):
            resolve(connection, tenant, prefix)  # It may have been deleted between the two reads.
    yield from checked(digest, packed)


def checked(digest: str, packed: list[bytes]) -> Iterator[bytes]:
    """Yields the original. The last piece is held back until the hash has been checked."""
    damaged = Corrupt(f"{SCHEME}{digest[:MIN_DIGITS]} is damaged in the store")
    hasher, piece = hashlib.sha256(), b""
    for frame in packed:
        if piece:
            yield piece
        try:
            piece = zstandard.decompress(frame)
        except (zstandard.ZstdError, MemoryError) as error:  # A damaged frame may claim any size.
            raise damaged from error
        hasher.update(piece)
    if hasher.hexdigest() != digest:
        raise damaged
    yield piece


def missing(connection: sa.Connection, tenant: str, digests: set[str]) -> set[str]:
    stored = sa.select(originals.c.digest).filter_by(tenant=tenant)
    return digests.difference(
        *(
            connection.scalars(stored.where(originals.c.digest.in_(some))).all()
            for some in batches(list(digests))
        )
    )


def resolve(connection: sa.Connection, tenant: str, prefix: str) -> str:
    # Where two digests start alike, each answers only to the prefix that it was given, or a longer one.
    matches = [
        each
        for each in _sharing_first_digits(connection, tenant, prefix)
        if each.digest.startswith(prefix) and prefix.startswith(each.prefix)
    ]
    if not matches:
        raise NotFound(f"{SCHEME}{prefix} is not stored")
    return max(matches, key=lambda each: len(each.prefix)).digest


def _sharing_first_digits(connection: sa.Connection, tenant: str, digits: str) -> list[Stored]:
    start = digits[:MIN_DIGITS]
    rows = connection.execute(
        sa.select(originals.c.digest, originals.c.prefix).where(
            originals.c.tenant == tenant,
            originals.c.digest.between(start.ljust(64, "0"), start.ljust(64, "f")),
        )
    )
    return [Stored(*row) for row in rows]
