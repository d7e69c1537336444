"""The engines that `upstream` names, and which of them can be used."""

import asyncio
import logging
from contextvars import Context

from agentmem_gateway.clients.catalog import Catalog
from agentmem_gateway.clients.engine import Engine
from agentmem_gateway.engines import telemetry
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

log = logging.getLogger(__name__)

_PROBE_S = 1.0


class Pool:
    def __init__(self, settings: Settings) -> None:
        self.engines = {name: Engine(name, settings) for name in settings.upstreams}
        self.catalog = Catalog([*self.engines.values()], settings.tokenizer)
        self.down: set[str] = set()
        self._watches: list[asyncio.Task[None]] = []

    def start(self) -> None:
        """A single engine is not watched, because its requests have nowhere else to go."""
        if len(self.engines) > 1:
            self._watches = [
                asyncio.create_task(self._watch(each), context=Context()) for each in self.engines.values()
            ]

    async def close(self) -> None:
        for watch in self._watches:
            watch.cancel()
        for engine in self.engines.values():
            await engine.close()

    def usable(self, model: str) -> list[str]:
        """If all that serve the model are down, they are tried all the same."""
        serving = [name for name in self.engines if self.catalog.serves(name, model)] or [*self.engines]
        return [name for name in serving if name not in self.down] or serving

    async def models(self) -> JsonObject:
        """The lists of all engines that answer, as one."""
        asked = (self.engines[name].get("/v1/models") for name in self.usable(""))
        answers = await asyncio.gather(*asked, return_exceptions=True)
        if not (lists := [each for each in answers if isinstance(each, dict)]):
            raise next(each for each in answers if isinstance(each, BaseException))
        entries: dict[str, JsonObject] = {}
        for entry in (entry for listed in lists for entry in listed.get("data") or ()):
            entries.setdefault(str(entry.get("id")), entry)
        return lists[0] | {"data": [*entries.values()]}

    def note_health(self, name: str, *, is_up: bool) -> None:
        if self._watches:
            if is_up == (name in self.down):
                log.warning("The engine %s %s", name, "is back" if is_up else "is not answering")
            (self.down.discard if is_up else self.down.add)(name)
            telemetry.UP.labels(name).set(is_up)

    async def _watch(self, engine: Engine) -> None:
        while True:
            self.note_health(engine.name, is_up=await engine.is_healthy())
            await asyncio.sleep(_PROBE_S)
