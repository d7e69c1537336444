"""What consolidation, forgetting and the stored search index need."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("memories", sa.Column("chain_id", sa.LargeBinary))
    op.add_column("memories", sa.Column("expires_ms", sa.BigInteger))
    op.add_column("memories", sa.Column("worth", sa.Double))
    op.add_column("memories", sa.Column("tries", sa.Integer, nullable=False, server_default="0"))
    op.create_index("memories_by_chain", "memories", ["tenant", "chain_id"])
    op.create_index("memories_by_expiry", "memories", ["expires_ms"])
    op.create_index("memories_by_tries", "memories", ["tries", "tenant", "scope_id", "seq"])
    op.create_table(
        "memory_sources",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("source_id", sa.String(24), primary_key=True),
        sa.Column("memory_id", sa.String(24), primary_key=True),
        sa.Index("memory_sources_by_memory", "tenant", "memory_id"),
    )
    op.create_table(
        "memory_repeats",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("memory_id", sa.String(24), primary_key=True),
        sa.Column("session_id", sa.LargeBinary, primary_key=True),
        sa.Index("memory_repeats_by_session", "tenant", "session_id"),
    )
    op.create_table(
        "memory_index_parts",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, primary_key=True),
        sa.Column("first_seq", sa.BigInteger, primary_key=True),
        sa.Column("last_seq", sa.BigInteger, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "consolidations",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, primary_key=True),
        sa.Column("holder", sa.String(32), nullable=False, server_default=""),
        sa.Column("held_until_ms", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("day", sa.Integer, nullable=False, server_default="0"),
        sa.Column("spent_tokens", sa.BigInteger, nullable=False, server_default="0"),
    )
