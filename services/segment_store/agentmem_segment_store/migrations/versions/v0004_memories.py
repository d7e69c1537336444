"""Memories, their scopes and audit trail, and the nodes that quote them."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "memory_scopes",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("name", sa.LargeBinary, nullable=False),
        sa.Column("epoch", sa.String(32), nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "memories",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.String(24), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        sa.Column("key_id", sa.LargeBinary),
        sa.Column("digest", sa.String(64)),
        sa.Column("pinned", sa.Boolean, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("uses", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("used_ms", sa.BigInteger, nullable=False, server_default="0"),
        sa.Index("memories_by_seq", "tenant", "scope_id", "seq"),
        sa.Index("memories_by_time", "tenant", "scope_id", "time_ms", "id"),
        sa.Index("memories_by_key", "tenant", "key_id"),
        sa.Index("memories_by_digest", "tenant", "digest"),
        sa.Index("memories_by_pin", "pinned"),
    )
    op.create_table(
        "memory_events",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("memory_id", sa.String(24), nullable=False),
        sa.Column("action", sa.String(16), nullable=False),
        sa.Column("actor", sa.LargeBinary, nullable=False),
        sa.Column("private_to", sa.LargeBinary),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Index("memory_events_by_memory", "tenant", "memory_id"),
    )
    op.create_table(
        "memory_quotes",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("memory_id", sa.String(24), primary_key=True),
        sa.Column("node_id", sa.LargeBinary, primary_key=True),
        sa.Column("conversation_id", sa.LargeBinary, nullable=False),
        sa.Index("memory_quotes_by_conversation", "tenant", "conversation_id"),
    )
