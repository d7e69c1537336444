"""Answering recall calls that name an asset, for a model behind the gateway or an MCP client."""

import re
from collections.abc import Sequence

from agentmem_gateway.assets import overviews
from agentmem_gateway.assets.holdings import Holdings
from agentmem_gateway.assets.listing import Listing, line_of, make_listing, ref_of
from agentmem_gateway.clients.catalog import Catalog
from agentmem_gateway.clients.features import Answer, Features
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.conversation import recall_tool
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.recall_tool import RecallArguments
from agentmem_kv import assets
from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1.assets_pb2 import AssetQuery, OverviewQuery, RankQuery, Ranks, Topics
from agentmem_kv.internal.v1.retriever_pb2 import Excerpt, RecallRequest, Style
from agentmem_kv.lru import Lru
from agentmem_kv.memories import PRIVATE, as_private
from agentmem_kv.references import SCHEME
from agentmem_kv.settings import Settings
from agentmem_kv.text import both_ends, decode, shorten, valid
from agentmem_kv.v1.asset_pb2 import Asset

# Groups: the kind, the name and the path.
_REF = re.compile(
    rf"(?:{SCHEME})?(?:(asset|skill|wiki|code)s?(?::/*\s*|/|$))?([^/]*)/?(.*)", re.IGNORECASE | re.DOTALL
)
# The most that a client gets at once. The size of its context is unknown.
_ROOM_TOKENS = 20_000
_QUESTION_CHARS = 2000
_CHARS_PER_TOKEN = 4
_LISTINGS = 1000


class Reader:
    def __init__(
        self, settings: Settings, holdings: Holdings, store: Features, retriever: Retriever, catalog: Catalog
    ) -> None:
        self._settings, self._holdings, self._catalog = settings, holdings, catalog
        self._store, self._retriever = store, retriever
        self._listings: Lru[tuple[str, str, str], tuple[str, Listing]] = Lru(_LISTINGS)

    def listing(self, caller: Caller) -> Listing:
        holdings, key = self._holdings, (caller.tenant, caller.owner, caller.scope.name)
        if (known := self._listings.get(key)) is None or known[0] != holdings.stamp:
            loadout = holdings.loadout(caller.tenant, caller.owner)
            budget_tokens = (loadout and loadout.budget_tokens) or self._settings.asset_budget
            self._listings.put(
                key, known := (holdings.stamp, make_listing(holdings.offered(caller), budget_tokens))
            )
        return known[1]

    def offer_tokens(self, caller: Caller) -> int:
        """The budget for the skills that are named after a question."""
        loadout = self._holdings.loadout(caller.tenant, caller.owner)
        if loadout and loadout.budget_tokens:
            return loadout.budget_tokens - self.listing(caller).tokens
        return self._settings.asset_budget

    async def client_request(self, arguments: RecallArguments, budget_tokens: int = 0) -> RecallRequest:
        tokenizer = (await self._catalog.lookup()).counter.name
        style = Style(
            budget_tokens=budget_tokens or self._settings.recall_budget,
            tokenizer=tokenizer,
            recall_tool=recall_tool.NAME,
        )
        return recall_request(
            arguments, style, budget_tokens or self._settings.lines_tokens, budget_tokens or _ROOM_TOKENS
        )

    async def answer_client(self, caller: Caller, arguments: RecallArguments) -> str | None:
        return await self.answer(caller, arguments, await self.client_request(arguments))

    async def answer(self, caller: Caller, arguments: RecallArguments, wanted: RecallRequest) -> str | None:
        """None if the reference is not one to an asset."""
        found = _REF.fullmatch(valid(arguments.spelled_ref))
        if not found or (arguments.names_digest and not found[1]):
            return None
        kind, name, path = (found[1] or "").lower(), found[2].strip().lower(), found[3]
        offered = self._holdings.offered(caller)
        of_kind = [asset for asset in offered if kind in ("", "asset", asset.kind)]
        asset = next((asset for asset in offered if asset.name.lower() == name), None)
        if not kind and (not asset or name in ("memory", "memories")):
            return None
        if not name and len(of_kind) == 1 and kind in ("wiki", "code"):
            asset = of_kind[0]
        if asset:
            try:
                text = await self.read(caller, asset, path, wanted)
            except NotFound:
                return f"Error: {ref_of(asset)} has been deleted."
            return as_private(text) if asset.visibility == PRIVATE else text
        if (question := decode(wanted.query) or name) and of_kind:
            of_kind = await self.rank(caller, of_kind, question) or of_kind
        lead = f"Error: there is no {kind} {shorten(name, 80)!r} here. " if name else ""
        return lead + _listed(of_kind, wanted)

    async def rank(self, caller: Caller, candidates: Sequence[Asset], question: str) -> list[Asset]:
        """Those that match, the best first."""
        texts = [f"{asset.name} {asset.description}" for asset in candidates]
        query = RankQuery(texts=texts, question=valid(both_ends(question, _QUESTION_CHARS)))
        ranks = await self._retriever.perform(caller.actor, query, Ranks, caller.tenant)
        return [candidates[index] for index in ranks.indexes]

    async def ask(self, caller: Caller, asset: Asset, query: AssetQuery, response: type[Answer]) -> Answer:
        query.edition.CopyFrom(assets.edition_of(asset))
        return await self._retriever.perform(caller.actor, query, response, asset.id)

    async def read(self, caller: Caller, asset: Asset, path: str, wanted: RecallRequest) -> str:
        note, is_overview = "", path.strip("/").partition("/")[0] == overviews.FOLDER
        if asset.kind == "wiki" and (
            is_overview or not (path or wanted.query or wanted.grep or wanted.offset)
        ):
            topics = await self._store.perform(
                caller.actor, OverviewQuery(edition=assets.edition_of(asset)), Topics
            )
            if is_overview and topics.topics:
                return overviews.page(ref_of(asset), topics, path)
            note = overviews.note(ref_of(asset), topics)
        return note + decode(
            (await self.ask(caller, asset, AssetQuery(read=wanted, path=path), Excerpt)).text
        )


def recall_request(
    arguments: RecallArguments, style: Style, whole_tokens: int, room_tokens: int
) -> RecallRequest:
    """Without a selector, a file comes whole, up to `whole_tokens`."""
    request = (
        arguments.request(style, 0)
        if arguments.selectors
        else RecallRequest(style=style, offset=arguments.offset)
    )
    request.lines_tokens, request.room_tokens = min(whole_tokens, room_tokens), room_tokens
    return request


def _listed(found: Sequence[Asset], wanted: RecallRequest) -> str:
    lines, left = [], wanted.style.budget_tokens * _CHARS_PER_TOKEN
    for count, asset in enumerate(found):
        if (left := left - len(line := line_of(asset))) < 0 and count:
            lines.append(f"[{len(found) - count} more. Give a query to find them.]")
            break
        lines.append(line)
    return "\n".join(["Read one by its ref:", *lines]) if lines else "There is none to read."
