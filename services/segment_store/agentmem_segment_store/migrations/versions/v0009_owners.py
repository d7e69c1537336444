"""Who may read each original, and whose assets a loadout binds."""

import re

import sqlalchemy as sa
from alembic import op

from agentmem_kv.v1.asset_pb2 import Asset, Loadout

revision = "0009"
down_revision = "0008"

_EVERYONE = b"\xff"
# The request log calls a key without an owner by its place in the list.
_NO_OWNER = re.compile(rb"key \d+")
_BY_REQUESTS = """
    SELECT DISTINCT s.tenant, s.digest, r.key_name FROM sources s
    JOIN nodes n ON n.tenant = s.tenant AND n.id = s.node_id
    JOIN (SELECT DISTINCT tenant, conversation_id, key_name FROM requests WHERE key_name IS NOT NULL) r
    ON r.tenant = n.tenant AND r.conversation_id = n.conversation_id AND length(n.conversation_id) > 0
"""
_BY_EPISODES = """
    SELECT DISTINCT o.tenant, o.digest, e.actor FROM originals o
    JOIN memories m ON m.tenant = o.tenant AND m.digest = o.digest
    JOIN memory_events e ON e.tenant = m.tenant AND e.memory_id = m.id AND e.action = 'captured'
"""
_OFFLOADED = """
    SELECT s.tenant, s.digest FROM sources s
    JOIN nodes n ON n.tenant = s.tenant AND n.id = s.node_id AND n.id = n.conversation_id
"""


def upgrade() -> None:
    readers = op.create_table(
        "original_readers",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("reader", sa.LargeBinary, primary_key=True),
        sa.ForeignKeyConstraint(
            ["tenant", "digest"], ["originals.tenant", "originals.digest"], ondelete="CASCADE"
        ),
    )
    connection = op.get_bind()
    known = {
        (tenant, digest, b"@" + (b"" if _NO_OWNER.fullmatch(bytes(owner)) else bytes(owner)))
        for query in (_BY_REQUESTS, _BY_EPISODES)
        for tenant, digest, owner in connection.execute(sa.text(query))
    }
    # Where nothing tells who stored an original, its owner must not lose it. So its reference still opens it.
    stored = {tuple(row) for row in connection.execute(sa.text("SELECT tenant, digest FROM originals"))}
    unowned = stored - {row[:2] for row in known} | {*map(tuple, connection.execute(sa.text(_OFFLOADED)))}
    rows = [*known, *((*key, _EVERYONE) for key in unowned)]
    if rows:
        op.bulk_insert(readers, [dict(zip(("tenant", "digest", "reader"), row, strict=True)) for row in rows])
    _name_owners(connection)


def _name_owners(connection: sa.Connection) -> None:
    assets = connection.execute(sa.text("SELECT tenant, body FROM assets"))
    owners = {
        (tenant, asset.scope, asset.name.lower()): asset.owner
        for tenant, body in assets
        if (asset := Asset.FromString(bytes(body))).visibility != "private"
    }
    update = sa.text("UPDATE loadouts SET body = :body WHERE tenant = :tenant AND owner = :owner")
    for tenant, owner, body in connection.execute(sa.text("SELECT tenant, owner, body FROM loadouts")).all():
        loadout = Loadout.FromString(bytes(body))
        for bound in loadout.assets:
            bound.owner = owners.get((tenant, bound.scope, bound.name.lower()), loadout.owner)
        connection.execute(update, {"body": loadout.SerializeToString(), "tenant": tenant, "owner": owner})
