"""Actions, leases and signals."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def _named_in_scope(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, primary_key=True),
        sa.Column("name_id", sa.LargeBinary, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        *columns,
    )


def upgrade() -> None:
    op.create_table(
        "team_scopes",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, primary_key=True),
        sa.Column("name", sa.LargeBinary, nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "actions",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.String(24), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("checkpoint", sa.String(16), nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("expires_ms", sa.BigInteger, nullable=False),
        sa.Column("ended_ms", sa.BigInteger, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Index("actions_by_state", "tenant", "scope_id", "state", "checkpoint"),
        sa.Index("actions_by_seq", "tenant", "scope_id", "seq"),
    )
    op.create_table(
        "action_needs",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("action_id", sa.String(24), primary_key=True),
        sa.Column("after_id", sa.String(24), primary_key=True),
        sa.Index("action_needs_by_after", "tenant", "after_id"),
    )
    _named_in_scope("routines")
    _named_in_scope("leases", sa.Column("expires_ms", sa.BigInteger, nullable=False))
    _named_in_scope("receipts", sa.Column("seq", sa.BigInteger, nullable=False))
    op.create_table(
        "signals",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.String(24), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Index("signals_by_seq", "tenant", "scope_id", "seq"),
    )
