"""The memories that an operator has pinned into owners' system prompts, and those that have a trigger."""

from collections import defaultdict
from contextlib import suppress

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.memory.client import MemoryClient
from agentmem_kv import echoes, memories
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1.memory_store_pb2 import Actor, ListPinsRequest, ListPinsResponse
from agentmem_kv.text import decode
from agentmem_kv.v1.memory_pb2 import Memory


class Pins:
    """Pins are held here and refreshed in the background, so that no request waits for them."""

    def __init__(self, client: MemoryClient) -> None:
        self._client = client
        # By tenant and owner: each memory's line, by its id.
        self._lines: dict[tuple[str, str], dict[str, str]] = {}
        # By tenant and scope.
        self._reminders: dict[tuple[str, str], list[Memory]] = {}
        self._asked = self._answered = 0

    def reminders_for(self, caller: Caller) -> list[Memory]:
        return self._reminders.get((caller.tenant, caller.scope.name), [])

    def text_for(self, caller: Caller) -> str:
        lines = self._lines.get((caller.tenant, caller.owner))
        return "\n".join([f"Pinned in {echoes.MARK}:", *lines.values()]) if lines else ""

    def ids_for(self, caller: Caller) -> list[str]:
        return list(self._lines.get((caller.tenant, caller.owner), ()))

    async def refresh(self) -> None:
        number = self._asked = self._asked + 1
        with suppress(AgentMemError):
            listed = await self._client.store.perform(Actor(), ListPinsRequest(), ListPinsResponse)
            lines = defaultdict[tuple[str, str], dict[str, str]](dict)
            reminders = defaultdict[tuple[str, str], list[Memory]](list)
            for tenant, page in listed.tenants.items():
                for memory in page.memories:
                    if memory.HasField("trigger"):
                        reminders[tenant, memory.scope].append(memory)
                    for owner in memory.pinned_for:
                        date = memories.moment(memory.time_ms).date()
                        kind = (
                            f"{memory.kind}, {memories.PRIVATE}"
                            if memory.visibility == memories.PRIVATE
                            else memory.kind
                        )
                        lines[tenant, owner][memory.id] = f"- ({kind}, {date}) {decode(memory.text)}"
            if number > self._answered:  # A slow, older answer must not undo a newer one.
                self._answered, self._lines, self._reminders = number, dict(lines), dict(reminders)
