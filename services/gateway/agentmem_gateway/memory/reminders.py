"""Which memories have a trigger that a call matches."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import re2

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.history import leaves
from agentmem_gateway.wire.message import Call
from agentmem_kv import rights
from agentmem_kv.text import valid
from agentmem_kv.v1.memory_pb2 import Memory

HEADING = "This call has not run yet, because a memory bears on it. Make the call again if it is still right."
_SEARCHED_CHARS = 200_000


@lru_cache(2000)
def compiled(pattern: str) -> Any:
    """Raises re2.error."""
    options = re2.Options()
    options.log_errors, options.max_mem = False, 1 << 20
    return re2.compile(pattern, options)


def matching(reminders: Iterable[Memory], caller: Caller, call: Call) -> list[str]:
    """A pattern is tried on the arguments as JSON, and on each value alone."""
    ids, texts = [], list[str]()
    for memory in reminders:
        tool, pattern = memory.trigger.tool, memory.trigger.pattern
        if tool.lower() not in ("", call.name.lower()) or not rights.is_visible(memory, caller.owner):
            continue
        if pattern and not texts:
            texts = [valid(text[:_SEARCHED_CHARS]) for text in (call.arguments, *leaves(call.values))][:200]
        if not pattern or any(map(compiled(pattern).search, texts)):
            ids.append(memory.id)
    return ids
