"""Assets and loadouts."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _of_asset(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("asset_id", sa.String(24), primary_key=True),
        *columns,
        sa.ForeignKeyConstraint(["tenant", "asset_id"], ["assets.tenant", "assets.id"], ondelete="CASCADE"),
    )


def upgrade() -> None:
    op.create_table(
        "assets",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("id", sa.String(24), primary_key=True),
        sa.Column("slot", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("archived", sa.Boolean, nullable=False),
        sa.Column("stamp", sa.BigInteger, nullable=False),
        sa.Column("overviews", sa.LargeBinary),
        sa.Column("overviews_version", sa.Integer, nullable=False, server_default="0"),
        sa.Column("held_until_ms", sa.BigInteger, nullable=False, server_default="0"),
        sa.Index("assets_by_slot", "tenant", "slot", unique=True),
    )
    _of_asset(
        "asset_versions",
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("manifest", sa.LargeBinary, nullable=False),
    )
    _of_asset(
        "asset_files",
        sa.Column("key", sa.String(64), primary_key=True),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    _of_asset(
        "asset_indexes",
        sa.Column("key", sa.String(64), primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "loadouts",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("owner", sa.LargeBinary, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("stamp", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "spendings",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("owner", sa.LargeBinary, primary_key=True),
        sa.Column("gateway", sa.String(32), primary_key=True),
        sa.Column("day", sa.Integer, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
    )
