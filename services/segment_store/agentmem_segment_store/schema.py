"""The tables as they stand after the last migration."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

originals = sa.Table(
    "originals",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("prefix", sa.String(64), nullable=False),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Index("originals_by_prefix", "tenant", "prefix", unique=True),
)

# Each chunk is a zstd frame of its own, so an original streams without being held whole.
original_chunks = sa.Table(
    "original_chunks",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.ForeignKeyConstraint(
        ["tenant", "digest"], ["originals.tenant", "originals.digest"], ondelete="CASCADE"
    ),
)

# Who may read an original by its reference: each owner who has stored it, or everyone.
original_readers = sa.Table(
    "original_readers",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("reader", sa.LargeBinary, primary_key=True),
    sa.ForeignKeyConstraint(
        ["tenant", "digest"], ["originals.tenant", "originals.digest"], ondelete="CASCADE"
    ),
)

# `parent_id` is no foreign key: deleting an original takes nodes out of the middle of a chain.
nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.LargeBinary, primary_key=True),
    sa.Column("parent_id", sa.LargeBinary, nullable=False),
    sa.Column("conversation_id", sa.LargeBinary, nullable=False),
    sa.Column("version", sa.LargeBinary, nullable=False),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Column("rendering", sa.LargeBinary, nullable=False),
    sa.Index("nodes_by_conversation", "tenant", "conversation_id", "created_ms"),
)

# Tool names and call ids are bytes: they come from clients, and may hold NULs or lone surrogates.
sources = sa.Table(
    "sources",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("node_id", sa.LargeBinary, primary_key=True),
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("tool", sa.LargeBinary, nullable=False),
    sa.Column("call_id", sa.LargeBinary, nullable=False),
    sa.ForeignKeyConstraint(["tenant", "node_id"], ["nodes.tenant", "nodes.id"], ondelete="CASCADE"),
    sa.ForeignKeyConstraint(["tenant", "digest"], ["originals.tenant", "originals.digest"]),
    sa.Index("sources_by_digest", "tenant", "digest"),
)

# The inspector's log. These rows hold no text of a prompt.
requests = sa.Table(
    "requests",
    metadata,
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
    sa.Column("status", sa.Integer, nullable=False, server_default="200"),
    sa.Column("key_name", sa.LargeBinary),
    sa.Column("run_id", sa.LargeBinary),
    *(
        sa.Column(name, sa.BigInteger)
        for name in ("extra_rounds", "extra_prompt_tokens", "extra_uncached_tokens", "extra_written_tokens")
    ),
    sa.Index("requests_by_id", "tenant", "id"),
)

request_details = sa.Table(
    "request_details",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.String(64), primary_key=True),
    sa.Column("started_ms", sa.BigInteger, nullable=False),
    sa.Column("head_id", sa.LargeBinary, nullable=False),
    sa.Column("conversation_id", sa.LargeBinary, nullable=False),
    sa.Column("tip_id", sa.LargeBinary, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Column("labels", sa.LargeBinary),
)

request_heads = sa.Table(
    "request_heads",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.LargeBinary, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

conversations = sa.Table(
    "conversations",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.LargeBinary, primary_key=True),
    sa.Column("used_ms", sa.BigInteger, nullable=False),
    sa.Index("conversations_by_use", "used_ms"),
)

# A folded segment holds text of other originals, its parts, and is deleted with any of them.
parts = sa.Table(
    "parts",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("part", sa.String(64), primary_key=True),
    sa.ForeignKeyConstraint(
        ["tenant", "digest"], ["originals.tenant", "originals.digest"], ondelete="CASCADE"
    ),
    sa.Index("parts_by_part", "tenant", "part"),
)

# An empty digest stands for the whole tenant.
erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("erased_ms", sa.BigInteger, nullable=False),
    sa.Column("vectors_gone", sa.Boolean, nullable=False),
    sa.Index("erasures_by_time", "erased_ms"),
)

# `seq` is that of its last event. A new `epoch` tells retrievers to read the scope from its start.
memory_scopes = sa.Table(
    "memory_scopes",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.LargeBinary, primary_key=True),
    sa.Column("name", sa.LargeBinary, nullable=False),
    sa.Column("epoch", sa.String(32), nullable=False),
    sa.Column("seq", sa.BigInteger, nullable=False),
)

# `body` is the public message, in zstd. `key_id` is set only while no other memory has superseded it.
memories = sa.Table(
    "memories",
    metadata,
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
    # Shared by the memories of one key, the facts of one subject and relation, or the results of one call.
    sa.Column("chain_id", sa.LargeBinary),
    sa.Column("expires_ms", sa.BigInteger),
    # What eviction goes by, and how often consolidation has read it. `memory/rows.py` has the values.
    sa.Column("worth", sa.Double),
    sa.Column("tries", sa.Integer, nullable=False, server_default="0"),
    sa.Index("memories_by_chain", "tenant", "chain_id"),
    sa.Index("memories_by_expiry", "expires_ms"),
    sa.Index("memories_by_tries", "tries", "tenant", "scope_id", "seq"),
    sa.Index("memories_by_seq", "tenant", "scope_id", "seq"),
    sa.Index("memories_by_time", "tenant", "scope_id", "time_ms", "id"),
    sa.Index("memories_by_key", "tenant", "key_id"),
    sa.Index("memories_by_digest", "tenant", "digest"),
    sa.Index("memories_by_pin", "pinned"),
)

# The audit trail. It holds no text, and outlives the memories.
memory_events = sa.Table(
    "memory_events",
    metadata,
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

# The nodes that quote a memory, or once did.
memory_quotes = sa.Table(
    "memory_quotes",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("memory_id", sa.String(24), primary_key=True),
    sa.Column("node_id", sa.LargeBinary, primary_key=True),
    sa.Column("conversation_id", sa.LargeBinary, nullable=False),
    sa.Index("memory_quotes_by_conversation", "tenant", "conversation_id"),
)

# Which memories each derived memory rests on.
memory_sources = sa.Table(
    "memory_sources",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("source_id", sa.String(24), primary_key=True),
    sa.Column("memory_id", sa.String(24), primary_key=True),
    sa.Index("memory_sources_by_memory", "tenant", "memory_id"),
)

# Tool results that a session got again. An equal result makes no new episode.
memory_repeats = sa.Table(
    "memory_repeats",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("memory_id", sa.String(24), primary_key=True),
    sa.Column("session_id", sa.LargeBinary, primary_key=True),
    sa.Index("memory_repeats_by_session", "tenant", "session_id"),
)

# Which gateway is consolidating a scope, and what that has cost on one day.
consolidations = sa.Table(
    "consolidations",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("scope_id", sa.LargeBinary, primary_key=True),
    sa.Column("holder", sa.String(32), nullable=False, server_default=""),
    sa.Column("held_until_ms", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("day", sa.Integer, nullable=False, server_default="0"),
    sa.Column("spent_tokens", sa.BigInteger, nullable=False, server_default="0"),
)

# `slot` hashes the scope, the name and, for a private asset, the owner. `body` is the public message.
assets = sa.Table(
    "assets",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.String(24), primary_key=True),
    sa.Column("slot", sa.LargeBinary, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("archived", sa.Boolean, nullable=False),
    # A new random number at each change, by which gateways see that their catalogue is out of date.
    sa.Column("stamp", sa.BigInteger, nullable=False),
    # A wiki's overviews, the version that they are complete for, and until when a gateway is writing them.
    sa.Column("overviews", sa.LargeBinary),
    sa.Column("overviews_version", sa.Integer, nullable=False, server_default="0"),
    sa.Column("held_until_ms", sa.BigInteger, nullable=False, server_default="0"),
    sa.Index("assets_by_slot", "tenant", "slot", unique=True),
)


def _of_asset(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("asset_id", sa.String(24), primary_key=True),
        *columns,
        sa.ForeignKeyConstraint(["tenant", "asset_id"], ["assets.tenant", "assets.id"], ondelete="CASCADE"),
    )


asset_versions = _of_asset(
    "asset_versions",
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("manifest", sa.LargeBinary, nullable=False),
)

# Files are not originals. No reference reaches them, and no upload can learn what another asset holds.
asset_files = _of_asset(
    "asset_files",
    sa.Column("key", sa.String(64), primary_key=True),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# Retrievers' indexes of single files. They can be rebuilt, so an export leaves them out.
asset_indexes = _of_asset(
    "asset_indexes",
    sa.Column("key", sa.String(64), primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

loadouts = sa.Table(
    "loadouts",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("owner", sa.LargeBinary, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("stamp", sa.BigInteger, nullable=False),
)

# A revoked key stays, so that a gateway which once had keys never takes requests without one.
access_keys = sa.Table(
    "access_keys",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("owner", sa.LargeBinary, nullable=False),
    sa.Column("admin", sa.Boolean, nullable=False),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Column("expires_ms", sa.BigInteger, nullable=False),
    sa.Column("revoked", sa.Boolean, nullable=False),
)

# Each gateway writes its own running totals, so a write that is repeated counts once.
usage = sa.Table(
    "usage",
    metadata,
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

# `digests` lists all of a response's items, so it needs none of the responses before it.
responses = sa.Table(
    "responses",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.String(64), primary_key=True),
    sa.Column("owner", sa.LargeBinary, nullable=False),
    sa.Column("conversation_id", sa.LargeBinary, nullable=False),
    sa.Column("digests", sa.LargeBinary, nullable=False),
    sa.Column("input_count", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("responses_by_conversation", "tenant", "conversation_id"),
)

# An item is kept once for all responses of its conversation. `name` is a hash of its owner and its id.
response_items = sa.Table(
    "response_items",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("conversation_id", sa.LargeBinary, primary_key=True),
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    sa.Column("name", sa.LargeBinary, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("response_items_by_name", "tenant", "name"),
)

# `seq` numbers a scope's actions, signals and tokens, in the order of their commits.
team_scopes = sa.Table(
    "team_scopes",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("scope_id", sa.LargeBinary, primary_key=True),
    sa.Column("name", sa.LargeBinary, nullable=False),
    sa.Column("seq", sa.BigInteger, nullable=False),
)

# `state` is "open", "done", "failed" or "cancelled". An open action is claimed until `expires_ms`.
actions = sa.Table(
    "actions",
    metadata,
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

# Only what is not done yet is listed here, so an action without a row is not blocked.
action_needs = sa.Table(
    "action_needs",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("action_id", sa.String(24), primary_key=True),
    sa.Column("after_id", sa.String(24), primary_key=True),
    sa.Index("action_needs_by_after", "tenant", "after_id"),
)


def _named_in_scope(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("scope_id", sa.LargeBinary, primary_key=True),
        sa.Column("name_id", sa.LargeBinary, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        *columns,
    )


routines = _named_in_scope("routines")
leases = _named_in_scope("leases", sa.Column("expires_ms", sa.BigInteger, nullable=False))
# How far each agent has read a scope's signals.
receipts = _named_in_scope("receipts", sa.Column("seq", sa.BigInteger, nullable=False))

signals = sa.Table(
    "signals",
    metadata,
    sa.Column("tenant", sa.String(128), primary_key=True),
    sa.Column("id", sa.String(24), primary_key=True),
    sa.Column("scope_id", sa.LargeBinary, nullable=False),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("time_ms", sa.BigInteger, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("signals_by_seq", "tenant", "scope_id", "seq"),
)
