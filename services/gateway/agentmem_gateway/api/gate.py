"""What every request passes through, whether it comes by HTTP or by gRPC."""

from collections.abc import Mapping, Sequence

from agentmem_gateway.access.keyring import Keyring
from agentmem_gateway.api.auth import Auth
from agentmem_gateway.api.capacity import Capacity
from agentmem_gateway.api.watch import Watch
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.reply.extension import Extension
from agentmem_kv.settings import Settings


class Gate:
    def __init__(self, settings: Settings, keyring: Keyring, extensions: Sequence[Extension]) -> None:
        self.auth = Auth(settings, keyring)
        self.capacity = Capacity(settings.max_open_requests, keyring.has_several_tenants)
        self._extensions = extensions

    async def admit(self, headers: Mapping[str, str], request_id: str) -> Caller:
        caller = await self.auth.admit(headers, request_id)
        for extension in self._extensions:
            caller = extension.equip(caller)
        return caller

    def watch(self, route: str, headers: Mapping[str, str], *, traced: bool) -> Watch:
        return Watch(route, headers, self._extensions, traced=traced)
