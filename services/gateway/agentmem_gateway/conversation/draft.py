"""A node on its way to the store."""

from dataclasses import dataclass

from agentmem_gateway.conversation.stored import Rendering
from agentmem_gateway.wire.message import Call


@dataclass(frozen=True)
class Draft:
    """A draft without a parent is a loose record: it is found by its content, in any conversation."""

    id: bytes
    rendering: Rendering
    parent_id: bytes = b""
    conversation_id: bytes = b""
    # For a tool result, the call that it answers.
    call: Call | None = None
    # By default the first writer of a node wins. With this, the latest writer wins.
    overwrite: bool = False
    # Compare and swap: overwrite only if the stored rendering still equals this one.
    expected: Rendering | None = None
    # Pairs of another node's id and an original's digest. That node holds the original's text, so the
    # store deletes the node when the original is deleted.
    holders: tuple[tuple[bytes, str], ...] = ()
