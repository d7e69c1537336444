"""Telling the operator who has a seat, who waits, and whether another engine would help."""

import math

from agentmem_kv.settings import Settings
from agentmem_kv.v1.kv_pb2 import CachePressure, Seat
from agentmem_kv_monitor.turns.cache import Conversation
from agentmem_kv_monitor.turns.scheduler import FILL_SHARE, Scheduler

_LISTED_SEATS = 500


def between(scheduler: Scheduler, settings: Settings, since: float, until: float) -> CachePressure:
    """The present state, with what happened in that span of the scheduler's clock."""
    figures, caches = scheduler.ledger.between(since, until), scheduler.caches
    active = [*(each for cache in caches for each in cache.seats), *scheduler.waiting.values()]
    figures.active_conversations, figures.waiting_requests = len(active), len(scheduler.waiting)
    figures.held_tokens = sum(cache.seated_tokens for cache in caches)
    figures.wanted_tokens = scheduler.wanted_tokens
    figures.peak_wanted_tokens = max(figures.peak_wanted_tokens, figures.wanted_tokens)
    figures.peak_waiting_requests = max(figures.peak_waiting_requests, figures.waiting_requests)
    figures.under_pressure = bool(
        figures.waiting_requests or figures.held_requests or figures.overdue_requests
    )
    if rooms := [room for cache in caches if (room := cache.room.tokens)]:
        figures.room_tokens, usable = sum(rooms), sum(rooms) * FILL_SHARE
        figures.engines_needed = max(math.ceil(figures.peak_wanted_tokens / usable * len(rooms)), 1)
        if active:
            heads = sum({each.ask.head: each.head_tokens for each in active}.values())
            figures.conversations_that_fit, figures.conversations_that_fit_folded = (
                int(max(usable - heads, 0) * len(active) / max(sum(own), 1))
                for own in (
                    [each.tokens - each.head_tokens for each in active],
                    [
                        max(min(each.tokens, settings.min_context_budget) - each.head_tokens, 1)
                        for each in active
                    ],
                )
            )
    figures.reason = _reason(figures, len(rooms))
    return figures


def seats(scheduler: Scheduler, now: float) -> list[Seat]:
    def seat(each: Conversation, state: str, engine: str) -> Seat:
        tenant, owner = each.owner
        for_ms = int(1000 * (now - each.since))
        return Seat(tenant=tenant, owner=owner, state=state, engine=engine, tokens=each.tokens, for_ms=for_ms)

    seated = [
        seat(each, "idle" if each.pause else "running", cache.name)
        for cache in scheduler.caches
        for each in cache.seats
    ]
    return [*seated, *(seat(each, "waiting", "") for each in scheduler.queue())][:_LISTED_SEATS]


def _reason(figures: CachePressure, engines: int) -> str:
    if not figures.under_pressure:
        return "nobody had to wait for the cache"
    wanted = f"at the peak {figures.peak_wanted_tokens:,} tokens were wanted"
    if figures.engines_needed > engines > 0:
        return (
            f"{wanted}, which {figures.engines_needed} engines of this size would hold, so another would help"
        )
    return f"{wanted}, so the waits were brief, and another engine would gain little"
