"""Checking a whole store."""

from dataclasses import dataclass

import sqlalchemy as sa

from agentmem_kv.errors import Corrupt
from agentmem_kv.references import SCHEME
from agentmem_segment_store import dag, responses
from agentmem_segment_store import originals as original_store
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import rows
from agentmem_segment_store.schema import asset_files, memories, nodes, originals, response_items


@dataclass
class Findings:
    problems: list[str]
    originals: int = 0
    nodes: int = 0


def verify(database: Database) -> Findings:
    """Reads every original, node, memory, item and file against its hash. It can run beside a gateway."""
    findings = Findings(database.damage())
    with database.snapshot() as connection:
        for tenant, digest, prefix in connection.execute(
            sa.select(*originals.c["tenant", "digest", "prefix"])
        ).all():
            findings.originals += 1
            try:
                for _ in original_store.checked(digest, original_store.frames(connection, tenant, digest)):
                    pass
            except Corrupt:
                findings.problems.append(f"{SCHEME}{prefix} of tenant {tenant} is damaged")
        listed = sa.select(*nodes.c["tenant", "id", "version", "rendering"]).execution_options(yield_per=500)
        for tenant, node_id, version, rendering in connection.execute(listed):
            findings.nodes += 1
            if dag.unpacked(rendering, version) is None:
                findings.problems.append(f"Node {node_id[:8].hex()} of tenant {tenant} is damaged")
        if sa.inspect(connection).has_table(memories.name):  # An older format is checked as it is.
            for row in connection.execute(
                sa.select(memories.c.tenant, *rows.COLUMNS).execution_options(yield_per=500)
            ):
                if rows.unpacked(row) is None:
                    findings.problems.append(f"Memory {row.id} of tenant {row.tenant} is damaged")
        if sa.inspect(connection).has_table(asset_files.name):
            for row in connection.execute(asset_files.select().execution_options(yield_per=20)):
                try:
                    b"".join(original_store.checked(row.key, [row.data]))
                except Corrupt:
                    findings.problems.append(
                        f"A file of asset {row.asset_id} of tenant {row.tenant} is damaged"
                    )
        if sa.inspect(connection).has_table(response_items.name):
            for row in connection.execute(response_items.select().execution_options(yield_per=100)):
                if not responses.is_sound(row):
                    findings.problems.append(f"An item of a response of tenant {row.tenant} is damaged")
    return findings
