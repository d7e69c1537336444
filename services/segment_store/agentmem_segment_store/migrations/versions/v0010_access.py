"""Stored keys, usage in place of the day's spendings, and stored responses."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_SPENT = """
    INSERT INTO usage (tenant, day, owner, model, client, gateway, tokens, body)
    SELECT tenant, day, owner, :nothing, '', gateway, tokens, :nothing FROM spendings
"""


def upgrade() -> None:
    op.create_table(
        "access_keys",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("owner", sa.LargeBinary, nullable=False),
        sa.Column("admin", sa.Boolean, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("expires_ms", sa.BigInteger, nullable=False),
        sa.Column("revoked", sa.Boolean, nullable=False),
    )
    op.create_table(
        "usage",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("owner", sa.LargeBinary, primary_key=True),
        sa.Column("model", sa.LargeBinary, primary_key=True),
        sa.Column("client", sa.String(32), primary_key=True),
        sa.Column("gateway", sa.String(32), primary_key=True),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Index("usage_by_day", "day"),
    )
    op.create_table(
        "responses",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("owner", sa.LargeBinary, nullable=False),
        sa.Column("conversation_id", sa.LargeBinary, nullable=False),
        sa.Column("digests", sa.LargeBinary, nullable=False),
        sa.Column("input_count", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.Index("responses_by_conversation", "tenant", "conversation_id"),
    )
    op.create_table(
        "response_items",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("conversation_id", sa.LargeBinary, primary_key=True),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("name", sa.LargeBinary, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.Index("response_items_by_name", "tenant", "name"),
    )
    op.execute(sa.text(_SPENT).bindparams(sa.bindparam("nothing", b"", sa.LargeBinary)))
    op.drop_table("spendings")
