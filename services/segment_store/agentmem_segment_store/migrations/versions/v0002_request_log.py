"""The inspector's log, and an index by which it finds a conversation's nodes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index("nodes_by_conversation", "nodes", ["tenant", "conversation_id", "created_ms"])
    op.create_table(
        "requests",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("started_ms", sa.BigInteger, primary_key=True),
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("duration_ms", sa.Double, nullable=False),
        sa.Column("engine_ms", sa.Double, nullable=False),
        *(
            sa.Column(name, sa.BigInteger)
            for name in ("tokens_before", "tokens_after", "prompt_tokens", "cached_tokens")
        ),
        sa.Column("summary_json", sa.Text, nullable=False),
        sa.Column("conversation_id", sa.LargeBinary, nullable=False),
    )
    op.create_index("requests_by_id", "requests", ["tenant", "id"])
    op.create_table(
        "request_details",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("started_ms", sa.BigInteger, nullable=False),
        sa.Column("head_id", sa.LargeBinary, nullable=False),
        sa.Column("conversation_id", sa.LargeBinary, nullable=False),
        sa.Column("tip_id", sa.LargeBinary, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "request_heads",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
