"""Originals, nodes and their provenance."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "originals",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("prefix", sa.String(64), nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
    )
    op.create_index("originals_by_prefix", "originals", ["tenant", "prefix"], unique=True)
    op.create_table(
        "original_chunks",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant", "digest"], ["originals.tenant", "originals.digest"], ondelete="CASCADE"
        ),
    )
    op.create_table(
        "nodes",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("parent_id", sa.LargeBinary, nullable=False),
        sa.Column("conversation_id", sa.LargeBinary, nullable=False),
        sa.Column("version", sa.LargeBinary, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("rendering", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "sources",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("node_id", sa.LargeBinary, primary_key=True),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("tool", sa.LargeBinary, nullable=False),
        sa.Column("call_id", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["tenant", "node_id"], ["nodes.tenant", "nodes.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["tenant", "digest"], ["originals.tenant", "originals.digest"]),
    )
    op.create_index("sources_by_digest", "sources", ["tenant", "digest"])
