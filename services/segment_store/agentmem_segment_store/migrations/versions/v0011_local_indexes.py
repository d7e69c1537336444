"""Retrievers keep their indexes of memories on their own disks."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.drop_table("memory_index_parts")
