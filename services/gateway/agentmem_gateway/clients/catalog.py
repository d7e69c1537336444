"""What the gateway knows about a model: its tokenizer and the size of its context."""

import asyncio
import logging
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentmem_gateway.clients.engine import Engine
from agentmem_kv import windows
from agentmem_kv.errors import AgentMemError
from agentmem_kv.lru import Lru
from agentmem_kv.text import JsonObject
from agentmem_kv.tokens import TokenCounter, Tokenizers

log = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_LISTING_TIMEOUT_S = 2.0
_FRESH_S = 60.0
_RETRY_S = 5.0
_LEARNED_MODELS = 100
# After this long, the engine's own list counts again. It may have been given a larger window.
_DOUBT_S = 3600.0


@dataclass(frozen=True)
class Model:
    counter: TokenCounter
    # The most that the engine takes, if that is known.
    window_tokens: int | None
    name: str = ""


class Catalog:
    def __init__(self, engines: Sequence[Engine], tokenizer: str) -> None:
        """With a tokenizer's name, that tokenizer counts for every model."""
        self._engines, self._tokenizer = engines, tokenizer
        self._tokenizers = Tokenizers()
        # By engine, and then by model: its entry in the engine's list, and its window.
        self._offers: dict[str, dict[str, tuple[JsonObject, int | None]]] = {
            each.name: {} for each in engines
        }
        self._listed: dict[str, JsonObject] = {}
        self._windows: dict[str, int | None] = {}
        self._learned: Lru[str, tuple[int, float]] = Lru(_LEARNED_MODELS)
        self._listed_at = float("-inf")
        self._listing: asyncio.Future[list[None]] | None = None

    async def lookup(self, name: str = "") -> Model:
        """Without a name, the first model that the engine lists."""
        entry = await self._entry(name)
        tokenizer = self._tokenizer or _tokenizer_name(entry)
        counter = self._tokenizers.loaded(tokenizer) or await asyncio.to_thread(
            self._tokenizers.get, tokenizer
        )
        name = name or str(entry.get("id") or "")
        listed = self._windows.get(entry.get("id", ""))
        learned, learned_at = self._learned.get(name[:500]) or (None, 0.0)
        if listed and (not learned or listed < learned or time.monotonic() - learned_at > _DOUBT_S):
            return Model(counter, listed, name)
        return Model(counter, learned, name)

    def serves(self, engine: str, name: str) -> bool:
        """A model that no engine lists may be any engine's, and so may one that has never given its list."""
        model = self._find(name).get("id") if name else None
        return not model or not self._offers[engine] or model in self._offers[engine]

    def lists_window(self, name: str) -> bool:
        """Whether it is one that the engine enforces by a refusal. Ollama's is not."""
        return bool(self._find(name).get("max_model_len"))

    def learn_window(self, name: str, window_tokens: int) -> None:
        """Remembers the window that an engine has shown, which may not list one, or list a wrong one."""
        self._learned.put(name[:500], (window_tokens, time.monotonic()))

    async def _entry(self, name: str) -> JsonObject:
        known = bool(self._find(name))
        is_settled = known and all(self._windows.values())
        if time.monotonic() - self._listed_at > (_FRESH_S if is_settled else _RETRY_S):
            self._listed_at = time.monotonic()
            self._listing = asyncio.gather(*map(self._list, self._engines))
        if not known and self._listing:
            await asyncio.shield(self._listing)
        return self._find(name)

    def _find(self, name: str) -> JsonObject:
        """Ollama takes a name without its tag. llama.cpp, whose entry has `meta`, takes any name."""
        first = next(iter(self._listed.values()), {})
        takes_any = not name or (len(self._listed) == 1 and "meta" in first)
        return self._listed.get(name) or self._listed.get(f"{name}:latest") or (first if takes_any else {})

    async def _list(self, engine: Engine) -> None:
        try:
            async with asyncio.timeout(_LISTING_TIMEOUT_S):
                listing = await engine.get("/v1/models")
            listed = {entry["id"]: entry for entry in listing["data"]}
            paths = {name: windows.details_path(entry) for name, entry in listed.items()}
            details = {path: await _details(engine, path) for path in set(paths.values()) if path}
            found = {
                name: windows.read_window(entry, details.get(paths[name])) for name, entry in listed.items()
            }
        except (AgentMemError, TimeoutError, KeyError, TypeError) as error:
            log.debug("The engine %s did not list its models: %r", engine.name, error)
            return
        # An engine that has unloaded a model no longer gives its window.
        self._offers[engine.name] = {
            name: (listed[name], found[name] or self._windows.get(name)) for name in listed
        }
        self._listed, self._windows = {}, {}
        for name, (entry, window) in (offer for own in self._offers.values() for offer in own.items()):
            self._listed.setdefault(name, entry)
            # A conversation may move to any engine, so the smallest window counts.
            self._windows[name] = min(filter(None, (window, self._windows.get(name))), default=None)


async def _details(engine: Engine, path: str) -> JsonObject | None:
    with suppress(AgentMemError, TimeoutError):
        async with asyncio.timeout(_LISTING_TIMEOUT_S):
            return await engine.get(path)
    return None


def _tokenizer_name(entry: JsonObject) -> str:
    """The name comes from the engine's own list, because a client must not choose what is downloaded."""
    # vLLM's `root` is the model's real name or folder, where `id` may be an alias.
    name = str(entry.get("root") or entry.get("id") or "")
    return name if _HUB_NAME.fullmatch(name) or Path(name).is_absolute() else ""
