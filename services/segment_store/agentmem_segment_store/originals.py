"""Originals: compressed, per tenant, and addressed by their SHA-256."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import sqlalchemy as sa
import zstandard

from agentmem_kv.errors import Corrupt, NotFound
from agentmem_kv.references import MIN_DIGITS, SCHEME
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import nodes, now_ms, original_chunks, originals, request_details, sources


@dataclass(frozen=True)
class Stored:
    digest: str
    prefix: str


def put(database: Database, tenant: str, pieces: Iterable[bytes]) -> Stored:
    hasher, size_bytes, frames = hashlib.sha256(), 0, []
    for piece in pieces:
        hasher.update(piece)
        size_bytes += len(piece)
        frames.append(zstandard.compress(piece))
    digest = hasher.hexdigest()
    with database.write(tenant, durable=True) as connection:
        key = {"tenant": tenant, "digest": digest}
        rivals = _sharing_first_digits(connection, tenant, digest)
        stored = next((rival for rival in rivals if rival.digest == digest), None)
        if stored is None:
            stored = Stored(digest, _free_prefix(digest, rivals))
            row = {"prefix": stored.prefix, "size_bytes": size_bytes, "created_ms": now_ms()}
            connection.execute(originals.insert(), key | row)
        elif _frames(connection, tenant, digest) == frames:
            return stored
        else:  # What is there may be damaged.
            connection.execute(original_chunks.delete().filter_by(**key))
        connection.execute(
            original_chunks.insert(),
            [key | {"position": position, "data": frame} for position, frame in enumerate(frames)],
        )
    return stored


def _free_prefix(digest: str, rivals: list[Stored]) -> str:
    prefixes = (digest[:length] for length in range(MIN_DIGITS, len(digest) + 1))
    return next(each for each in prefixes if not any(rival.digest.startswith(each) for rival in rivals))


def _frames(connection: sa.Connection, tenant: str, digest: str) -> list[bytes]:
    chunks = sa.select(original_chunks.c.data).filter_by(tenant=tenant, digest=digest)
    return list(connection.scalars(chunks.order_by(original_chunks.c.position)))


def get(database: Database, tenant: str, prefix: str) -> Iterator[bytes]:
    """Yields the original. The last piece is held back until the hash has been checked."""
    with database.read() as connection:
        digest = _resolve(connection, tenant, prefix)
        frames = _frames(connection, tenant, digest)
    damaged = Corrupt(f"{SCHEME}{prefix} is damaged in the store")
    hasher, piece = hashlib.sha256(), b""
    for frame in frames:
        if piece:
            yield piece
        try:
            piece = zstandard.decompress(frame)
        except zstandard.ZstdError:
            raise damaged from None
        hasher.update(piece)
    if hasher.hexdigest() != digest:
        raise damaged
    yield piece


def delete(database: Database, tenant: str, prefix: str) -> str:
    """Deletes an original with every node that quotes it, and returns its digest."""
    with database.write(tenant, durable=True) as connection:
        digest = _resolve(connection, tenant, prefix)
        quoting = sa.select(sources.c.node_id).where(sources.c.tenant == tenant, sources.c.digest == digest)
        spoken_of = sa.select(nodes.c.conversation_id).where(
            nodes.c.tenant == tenant, nodes.c.id.in_(quoting)
        )
        connection.execute(
            request_details.delete()
            .filter_by(tenant=tenant)
            .where(request_details.c.conversation_id.in_(spoken_of))
        )
        connection.execute(nodes.delete().where(nodes.c.tenant == tenant, nodes.c.id.in_(quoting)))
        connection.execute(
            originals.delete().where(originals.c.tenant == tenant, originals.c.digest == digest)
        )
    return digest


def missing(connection: sa.Connection, tenant: str, digests: set[str]) -> set[str]:
    stored, wanted = sa.select(originals.c.digest).filter_by(tenant=tenant), list(digests)
    return digests.difference(
        *(
            connection.scalars(stored.where(originals.c.digest.in_(wanted[start : start + 5000])))
            for start in range(0, len(wanted), 5000)
        )
    )


def _resolve(connection: sa.Connection, tenant: str, prefix: str) -> str:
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
