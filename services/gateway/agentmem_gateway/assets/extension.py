"""How assets join a request: a list in the head, skills found for a question, and answers to recall."""

import asyncio
from dataclasses import replace

from agentmem_gateway.assets.builder import Builder
from agentmem_gateway.assets.holdings import Holdings
from agentmem_gateway.assets.listing import OFFER_HEADING, OFFERED_SKILLS, line_of, offer_text
from agentmem_gateway.assets.overviews import Overviews
from agentmem_gateway.assets.reading import Reader, recall_request
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.head import HeadAdditions
from agentmem_gateway.conversation.history import open_question
from agentmem_gateway.conversation.recall_tool import RecallArguments
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.window import Answer, Offer, Window
from agentmem_kv.errors import Corrupt, Unavailable

PART = "assets"
_OFFER_S = 2.0
_REPLY_TOKENS = 1000
_SMALLEST_TOKENS = 150
_ROOM_WHEN_UNKNOWN_TOKENS = 32_000


class AssetExtension(Extension):
    def __init__(
        self,
        whole_tokens: int,
        holdings: Holdings,
        reader: Reader,
        builder: Builder,
        overviews: Overviews | None,
    ) -> None:
        self._whole_tokens, self._holdings = whole_tokens, holdings
        self._reader, self._builder, self._overviews = reader, builder, overviews

    def equip(self, caller: Caller) -> Caller:
        if not (loadout := self._holdings.loadout(caller.tenant, caller.owner)):
            return caller
        left = loadout.budget_tokens - self._reader.listing(caller).tokens if loadout.budget_tokens else None
        scope = replace(caller.scope, also=tuple(loadout.scopes), budget_tokens=left)
        return replace(
            caller,
            scope=scope,
            model=loadout.model,
            daily_tokens=loadout.daily_tokens,
            open_requests=loadout.open_requests,
        )

    def add_to_head(self, caller: Caller, additions: HeadAdditions) -> HeadAdditions:
        text = self._reader.listing(caller).text
        return replace(additions, recall_text=text) if text else additions

    async def offer(self, caller: Caller, window: Window, degraded: Degraded) -> Offer | None:
        """Skills that the head has no room for are searched with each question."""
        skills, conversation = self._reader.listing(caller).searched, window.conversation
        if not (skills and conversation.head.recall_name) or caller.is_aside:
            return None
        if not (question := open_question(conversation.sent)).strip():
            return None
        try:
            async with asyncio.timeout(_OFFER_S):
                found = await self._reader.rank(caller, skills, question)
        except (Unavailable, TimeoutError):
            degraded.add(PART)
            return None
        shown = "".join(
            message.text for message in window.prompt.messages if message.text.startswith(OFFER_HEADING)
        )
        new = [skill for skill in found[:OFFERED_SKILLS] if line_of(skill) not in shown]
        text = offer_text(new, min(self._room(window), self._reader.offer_tokens(caller)))
        return Offer("skill", question, Answer(text)) if text else None

    async def answer_recall(
        self,
        caller: Caller,
        window: Window,
        arguments: RecallArguments,
        budget_tokens: int,
        degraded: Degraded,
    ) -> Answer | None:
        room_tokens = self._room(window)
        style = window.conversation.style(max(min(budget_tokens, room_tokens), _SMALLEST_TOKENS))
        try:
            text = await self._reader.answer(
                caller, arguments, recall_request(arguments, style, self._whole_tokens, room_tokens)
            )
        except (Unavailable, Corrupt):
            degraded.add(PART)
            return Answer("Error: the team's assets are unavailable right now. Go on without them.")
        return Answer(text) if text else None

    def _room(self, window: Window) -> int:
        """What an answer may take, and still leave room for a reply."""
        if not (context_tokens := window.limits.context_tokens):
            return _ROOM_WHEN_UNKNOWN_TOKENS
        room_tokens = max(context_tokens - window.used_tokens, 0)
        return room_tokens - min(_REPLY_TOKENS, room_tokens // 2)

    async def refresh(self) -> None:
        await self._holdings.refresh()
        for tenant, asset, overviews_due in self._holdings.all():
            if asset.building_version:
                self._builder.start(tenant, asset)
            elif overviews_due and self._overviews:
                self._overviews.start(tenant, asset)

    async def close(self) -> None:
        self._builder.close()
        if self._overviews:
            self._overviews.close()
