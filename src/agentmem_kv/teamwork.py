"""What the gateway and the store agree on about teamwork."""

from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from agentmem_kv.errors import InvalidRequest
from agentmem_kv.memories import ID, derived_id

PERSON, TIME, WEBHOOK = CHECKPOINTS = ("person", "time", "webhook")
BLOCKED, READY, CLAIMED, WAITING = "blocked", "ready", "claimed", "waiting"
DONE, FAILED, CANCELLED = ENDED = ("done", "failed", "cancelled")
STATUSES = (BLOCKED, READY, CLAIMED, WAITING, *ENDED)


def topic(tenant: str, scope: str) -> str:
    """Under this name, a change to a scope is announced."""
    return derived_id(tenant, scope)


def action_id(scope: str, id_or_key: str) -> str:
    return id_or_key if ID.fullmatch(id_or_key) else derived_id("action", scope, id_or_key)


def in_order(after: Mapping[str, Iterable[str]], title_of: Callable[[str], str]) -> list[str]:
    """Each action after those that it waits on. A cycle is refused by its members' titles."""
    try:
        return list(TopologicalSorter(after).static_order())
    except CycleError as error:
        titles = [repr(title_of(name)[:60]) for name in reversed(error.args[1])]
        named = titles if len(titles) < 20 else [*titles[:10], "…", *titles[-5:]]
        raise InvalidRequest(f"That would make a cycle: {' waits on '.join(named)}", param="after") from error
