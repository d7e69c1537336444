"""What the inspector filters requests by, and what their hidden rounds cost."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("requests", sa.Column("status", sa.Integer, nullable=False, server_default="200"))
    for name in ("key_name", "run_id"):
        op.add_column("requests", sa.Column(name, sa.LargeBinary))
    for name in ("extra_rounds", "extra_prompt_tokens", "extra_uncached_tokens", "extra_written_tokens"):
        op.add_column("requests", sa.Column(name, sa.BigInteger))
    op.add_column("request_details", sa.Column("labels", sa.LargeBinary))

    # A summary starts with its status.
    requests = sa.table("requests", *map(sa.column, ("status", "summary_json", "run_id", "conversation_id")))
    start = sa.func.substr(requests.c.summary_json, 1, len('{"status":200'))
    op.execute(requests.update().values(run_id=requests.c.conversation_id))
    for text in op.get_bind().scalars(sa.select(start).distinct()).all():
        if (found := re.fullmatch(r'\{"status":(\d+)', text)) and found[1] != "200":
            op.execute(requests.update().where(start == text).values(status=int(found[1])))
