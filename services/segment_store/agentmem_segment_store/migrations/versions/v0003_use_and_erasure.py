"""When conversations were last used, which originals hold others' text, and what has been erased."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "conversations",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("used_ms", sa.BigInteger, nullable=False),
    )
    op.create_index("conversations_by_use", "conversations", ["used_ms"])
    # Earlier formats do not say when a conversation was last read, so each counts as used now.
    op.execute(
        f"INSERT INTO conversations SELECT DISTINCT tenant, conversation_id, {time.time_ns() // 1_000_000}"
        " FROM nodes WHERE length(conversation_id) > 0"
    )
    op.create_table(
        "parts",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("part", sa.String(64), primary_key=True),
        sa.ForeignKeyConstraint(
            ["tenant", "digest"], ["originals.tenant", "originals.digest"], ondelete="CASCADE"
        ),
    )
    op.create_index("parts_by_part", "parts", ["tenant", "part"])
    op.create_table(
        "erasures",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("erased_ms", sa.BigInteger, nullable=False),
        sa.Column("vectors_gone", sa.Boolean, nullable=False),
    )
    op.create_index("erasures_by_time", "erasures", ["erased_ms"])
