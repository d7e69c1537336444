"""Export and import. An export is itself a store in one SQLite file, so migrations keep old ones readable."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import sqlalchemy as sa

from agentmem_kv.errors import Corrupt, StartupError, Unavailable
from agentmem_segment_store import schema
from agentmem_segment_store.database import EVERY_TENANT, Database, Row
from agentmem_segment_store.memory.keys import settle_merged
from agentmem_segment_store.memory.rows import after_merge
from agentmem_segment_store.opening import format_of, migrate
from agentmem_segment_store.sqlite import Sqlite
from agentmem_segment_store.verification import Findings, verify

# A chunk is up to a megabyte.
_ROWS = 100
_EXPORTED = schema.metadata.tables.keys() - {
    table.name for table in (schema.consolidations, schema.asset_indexes)
}
_TEAMWORK = (schema.actions, schema.leases, schema.signals, schema.receipts)
# By table: the column that tells whether a row quotes a memory.
_QUOTING = {
    "nodes": "id",
    "sources": "node_id",
    **dict.fromkeys(("request_details", "responses", "response_items"), "conversation_id"),
}


def export_store(database: Database, output: BinaryIO, scratch: Path | None) -> Findings:
    """The store as it stood at one moment, in its own format version. Returns what the copy holds."""
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".agentmem-") as folder:
        with closing(Sqlite(path := Path(folder, "store.sqlite"))) as copy:
            migrate(copy, format_of(database) or "head")
            with database.snapshot() as source, copy.write(EVERY_TENANT) as target:
                (tables := sa.MetaData()).reflect(target, only=lambda name, _: name in _EXPORTED)
                for table in tables.sorted_tables:
                    for rows in _rows(source, table):
                        target.execute(table.insert(), rows)
            findings = verify(copy)
        with path.open("rb") as file:
            shutil.copyfileobj(file, output)
    return findings


def import_store(database: Database, source: BinaryIO, scratch: Path | None) -> Findings:
    """Adds all that the store lacks, in one transaction. Returns what the export holds."""
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".agentmem-") as folder:
        with (path := Path(folder, "store.sqlite")).open("wb") as file:
            shutil.copyfileobj(source, file)
        with closing(Sqlite(path)) as copy:
            findings = _checked(copy)
            try:
                with copy.snapshot() as reader, database.write(EVERY_TENANT, durable=True) as writer:
                    _merge(reader, database, writer)
            except sa.exc.IntegrityError as error:
                raise Corrupt(
                    "Nothing was imported: a reference in the file names another original here"
                ) from error
    return findings


def _checked(copy: Database) -> Findings:
    try:
        if format_of(copy) is None:
            raise StartupError("it is empty, or not an export")
        migrate(copy)
        findings = verify(copy)
    except (StartupError, Unavailable) as error:
        raise Corrupt(f"Nothing was imported, because the file cannot be read: {error}") from error
    if findings.problems:
        raise Corrupt(
            f"Nothing was imported, because the file is damaged: {'; '.join(findings.problems[:5])}"
        )
    return findings


def _merge(reader: sa.Connection, database: Database, writer: sa.Connection) -> None:
    # The same original may be cut into other chunks here.
    present = set(writer.execute(sa.select(*schema.originals.c["tenant", "digest"])).tuples())
    # A backup does not bring back a memory that this store knows to be deleted.
    events = sa.select(*schema.memory_events.c["tenant", "memory_id"])
    deleted = set(
        writer.execute(events.where(schema.memory_events.c.action.in_(("deleted", "erased")))).tuples()
    )
    # Nor a prompt that quotes one, or another revision than this store's.
    revisions = sa.select(*schema.memories.c["tenant", "id", "seq"])
    here = {each[:2]: each.seq for each in writer.execute(revisions)}
    outdated = deleted | {
        each[:2] for each in reader.execute(revisions) if here.get(each[:2], each.seq) != each.seq
    }
    quotes = reader.execute(
        sa.select(*schema.memory_quotes.c["tenant", "memory_id", "conversation_id", "node_id"])
    )
    stale = {(each.tenant, name) for each in quotes if each[:2] in outdated for name in each[2:]}
    # Version numbers of two stores cannot be mixed, so an asset that this store has stays as it is.
    named = sa.select(*schema.assets.c["tenant", "id", "slot"])
    taken = {(each.tenant, name) for each in writer.execute(named) for name in each[1:]}
    new_assets = {each[:2] for each in reader.execute(named) if not {each[:2], each[::2]} & taken}
    # Nor can their tokens and cursors, so the same holds for a scope's teamwork.
    teams = set(writer.execute(sa.select(*schema.team_scopes.c["tenant", "scope_id"])).tuples())
    listed = reader.execute(sa.select(*schema.actions.c["tenant", "scope_id", "id"]))
    new_actions = {each[::2] for each in listed if each[:2] not in teams}
    for table in schema.metadata.sorted_tables:
        for rows in _rows(reader, table):
            if table is schema.original_chunks:
                rows = [row for row in rows if (row["tenant"], row["digest"]) not in present]
            elif table is schema.memories:
                rows = [row for row in rows if (row["tenant"], row["id"]) not in deleted]
            elif table is schema.assets or "asset_id" in table.c:
                rows = [
                    row for row in rows if (row["tenant"], row.get("asset_id") or row["id"]) in new_assets
                ]
            elif table is schema.action_needs:
                rows = [row for row in rows if (row["tenant"], row["action_id"]) in new_actions]
            elif table in _TEAMWORK:
                rows = [row for row in rows if (row["tenant"], row["scope_id"]) not in teams]
            elif column := _QUOTING.get(table.name):
                rows = [row for row in rows if (row["tenant"], row[column]) not in stale]
            database.insert(writer, table, rows)
    after_merge(writer)
    settle_merged(database, writer)


def _rows(connection: sa.Connection, table: sa.Table) -> Iterator[list[Row]]:
    result = connection.execute(table.select().execution_options(yield_per=_ROWS))
    for rows in result.mappings().partitions():
        yield [dict(row) for row in rows]
