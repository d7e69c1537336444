"""Whose it is: who in a tenant may read what, and who may change it.

| What | Is read by | Is changed or deleted by |
|---|---|---|
| What capture, hooks and import keep | its owner | its owner |
| A turn that its owner shares | the tenant | its owner |
| A tool's output, and its original | its owner | its owner |
| A saved memory, an asset, an action, a routine | the tenant, unless it is private | its owner |

An admin reaches everything. Without keys, there is one owner.
"""

from agentmem_kv.errors import Forbidden
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import PRIVATE, is_tool_result
from agentmem_kv.text import encode
from agentmem_kv.v1.asset_pb2 import Asset
from agentmem_kv.v1.memory_pb2 import Memory

# As the reader of an original that is there to be handed on. No owner's name has these bytes.
EVERYONE = b"\xff"


def is_personal(thing: Memory | Asset) -> bool:
    """A tool's output is, whatever its visibility says."""
    return thing.visibility == PRIVATE or (isinstance(thing, Memory) and is_tool_result(thing))


def is_visible(thing: Memory | Asset, owner: str) -> bool:
    return thing.owner == owner or not is_personal(thing)


def reader(owner: str) -> bytes:
    """How an owner is listed among the readers of an original."""
    return b"@" + encode(owner)


def may_change(actor: Actor, owner: str) -> bool:
    return actor.admin or actor.owner == owner


def check_change(actor: Actor, owner: str, what: str) -> None:
    if not may_change(actor, owner):
        raise Forbidden(f"Only its owner or an admin key can change or delete {what}")
