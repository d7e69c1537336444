"""One lesson: ask the model, and check what it says. Nothing here is stored."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from agentmem_gateway.clients.engine_quirks import read_overflow
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.consolidation import asking, procedures
from agentmem_gateway.memory.consolidation.checking import Checker
from agentmem_gateway.memory.consolidation.guest import Guest, Warm
from agentmem_gateway.memory.consolidation.lesson import MAX_BYTES, Lesson
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_gateway.wire.reply import Reply
from agentmem_kv import memories
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest
from agentmem_kv.text import encode
from agentmem_kv.v1.memory_pb2 import ConsolidationCost, Memory, SearchMemoriesRequest

_RELATED = 15


@dataclass
class Outcome:
    # The sources that are dealt with. If the answer was cut short, the rest make another lesson.
    sources: Sequence[Memory]
    derived: list[Memory] = field(default_factory=list)
    dropped: int = 0
    failed: bool = False
    cost: ConsolidationCost = field(default_factory=ConsolidationCost)


async def learn(tenant: str, lesson: Lesson, guest: Guest, client: MemoryClient) -> Outcome:
    """Raises if the model cannot be asked."""
    first, outcome = lesson.sources[0], Outcome(lesson.sources)
    warm = guest.take_warm(tenant, first.scope, first.session, first.owner)
    if lesson.is_small_talk:
        return outcome
    warm = warm if len(lesson.text) < MAX_BYTES / 2 else None  # A longer lesson may be only a part.
    known = [fact for fact in await _related(client, tenant, first, lesson.text, ["fact"]) if fact.subject]
    names = dict.fromkeys(f"{fact.subject} | {fact.relation}" for fact in known)
    instructions = asking.instructions(lesson, names, follows_conversation=bool(warm))
    try:
        reply = await guest.ask(tenant, instructions, asking.schema(lesson), warm)
    except EngineRefusal as refusal:
        if read_overflow(refusal) is None:
            raise
        return Outcome(lesson.sources, failed=True)
    outcome = await asyncio.to_thread(_checked, reply, lesson, known, warm)
    outcome.cost = _cost(reply, instructions)
    for summary in [memory for memory in outcome.derived if memory.kind == "summary" and memory.subject]:
        earlier = await _related(client, tenant, first, summary.subject, ["summary", "procedure"])
        outcome.derived += filter(None, [procedures.repeated(summary, lesson, earlier)])
    return outcome


def _checked(reply: Reply, lesson: Lesson, known: Sequence[Memory], warm: Warm | None) -> Outcome:
    choice = reply.choices[0]
    if not (
        answer := asking.read_answer(choice.message.text_without_thinking, is_cut_short=choice.cut_short)
    ):
        return Outcome(lesson.sources, failed=True)
    checker = Checker(lesson, known, warm.words() if warm else frozenset())
    facts = list(filter(None, map(checker.fact, answer.claims)))
    outcome = Outcome(lesson.sources, facts, answer.malformed + len(answer.claims) - len(facts))
    if choice.cut_short:
        cited = {fact.derived_from[0] for fact in facts}
        last = max((index for index, source in enumerate(lesson.sources) if source.id in cited), default=None)
        outcome.sources, outcome.failed = lesson.sources[: None if last is None else last + 1], last is None
        return outcome
    task = answer.task if checker.is_grounded(answer.task) else ""
    if (
        lesson.is_conversation
        and (facts or task or lesson.results)
        and (summary := checker.summary(answer.summary))
    ):
        if task:
            procedures.note_task(summary, task, lesson)
        outcome.derived.append(summary)
    return outcome


async def _related(
    client: MemoryClient, tenant: str, source: Memory, text: str, kinds: list[str]
) -> list[Memory]:
    """No private memory bears on what will be shared. Without a retriever, there are none."""
    search = SearchMemoriesRequest(
        scope=source.scope, query=encode(text), limit=_RELATED, streams=["lexical"]
    )
    search.filter.kinds.extend(kinds)
    with suppress(AgentMemError):
        found = await client.find(
            FindMemoriesRequest(actor=Actor(tenant=tenant, owner=source.owner), search=search)
        )
        return [
            hit.memory for hit in found.hits if hit.memory.visibility in (memories.SHARED, source.visibility)
        ]
    return []


def _cost(reply: Reply, instructions: str) -> ConsolidationCost:
    """An engine that gives no counts must not escape the budget, so they are then guessed."""
    usage = reply.usage
    return ConsolidationCost(
        calls=1,
        prompt_tokens=(usage and usage.prompt_tokens) or len(instructions) // 4,
        cached_tokens=(usage and usage.cached_tokens) or 0,
        completion_tokens=(usage and usage.completion_tokens) or len(reply.choices[0].message.text) // 4,
    )
