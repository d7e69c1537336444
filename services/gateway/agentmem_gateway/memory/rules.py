"""What a memory and a question about memories may hold, whichever protocol they came in."""

import re
from collections.abc import Collection, Iterable
from typing import get_args

import re2

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_limit, check_name, refuse
from agentmem_gateway.memory import reminders
from agentmem_kv import memories, rights, times
from agentmem_kv.errors import Forbidden
from agentmem_kv.redaction import redacted
from agentmem_kv.settings import Stream
from agentmem_kv.text import decode, encode, shorten
from agentmem_kv.v1 import memory_pb2 as api

MAX_TEXT_BYTES = 1_000_000
MAX_IMPORTED = 100_000
UPDATABLE = (
    *("text", "session", "time_ms", "kind", "tags", "visibility", "pinned_for"),
    *("value", "trigger", "expires_at_ms", "importance"),
)
MAX_NAMES = 32
MAX_HITS = 100
MAX_PAGE = 1000
_QUERY_BYTES = 100_000
# The years 1 to 9999.
_TIMES_MS = range(-62_135_596_800_000, 253_402_300_800_000)


def check_after(after: str, pattern: str) -> None:
    if after and not re.fullmatch(pattern, after):
        refuse("after", "must be the 'next' of an earlier page")


def check_id(field: str, value: str) -> None:
    if value and not memories.ID.fullmatch(value):
        refuse(field, f"must be {memories.ID_DIGITS} hex digits, not {shorten(value, 40)!r}")


def complete(memory: api.Memory, caller: Caller, at: str = "") -> None:
    """Checks the memory, fills in its defaults, and redacts its text. `at` is its place in the request."""
    check_name(f"{at}scope", memory.scope, required=True)
    for field in ("session", "key", "owner", "subject", "relation"):
        check_name(at + field, getattr(memory, field))
    _check_names(f"{at}tags", memory.tags)
    _check_names(f"{at}pinned_for", memory.pinned_for)
    is_fact = memory.key or memory.subject or memory.pinned_for or memory.HasField("trigger")
    memory.kind = memory.kind or ("fact" if is_fact else "episode")
    memory.visibility = memory.visibility or memories.SHARED
    _check_choices(
        f"{at}kind", [memory.kind], memories.KINDS if memory.derived_from else memories.SAVED_KINDS
    )
    _complete_statement(memory, at)
    _check_forgetting(memory, at)
    if memory.HasField("trigger"):
        _check_trigger(memory.trigger, at)
    _check_choices(f"{at}visibility", [memory.visibility], (memories.SHARED, memories.PRIVATE))
    if not memory.HasField("time_ms"):
        memory.time_ms = times.now_ms()
    if memory.time_ms not in _TIMES_MS:
        refuse(f"{at}time", "must lie in the years 1 to 9999")
    if memory.pinned_for and not caller.admin:
        raise Forbidden("Only an admin key can pin a memory, or change a pinned one", param=f"{at}pinned_for")
    if memory.pinned_for and memory.derived_from:
        refuse(
            f"{at}pinned_for", "is not for what a model has derived. Correct its text first, or save your own"
        )
    if memory.pinned_for and memory.kind == "episode":
        refuse(f"{at}pinned_for", "is for facts and procedures only")
    if not all(rights.is_visible(memory, owner) for owner in memory.pinned_for):
        refuse(f"{at}pinned_for", "names an owner who may not see this private memory")
    is_held_by_gateways = memory.pinned_for or memory.HasField("trigger")
    text = _text(f"{at}text", memory.text, memories.PINNED_BYTES if is_held_by_gateways else MAX_TEXT_BYTES)
    if not (text := redacted(text)).strip():
        refuse(f"{at}text", "holds nothing outside <private> tags")
    memory.text = encode(text)


def _complete_statement(memory: api.Memory, at: str) -> None:
    parts = {name: getattr(memory, name).strip() for name in ("subject", "relation", "value")}
    if memory.kind != "fact" and memory.derived_from:
        memory.value, memory.quote = redacted(memory.value[:MAX_TEXT_BYTES]), ""
    elif any(parts.values()):
        for name in (name for name, part in parts.items() if not part):
            refuse(at + name, "is required: a fact has all of subject, relation and value, or none")
        check_name(f"{at}value", memory.value)
        check_name(f"{at}quote", memory.quote)
        if memory.key or memory.kind != "fact":
            refuse(f"{at}subject", "is only for a fact without a key")
        said = memories.statement(memory).decode()
        if redacted(said) != said:
            refuse(f"{at}value", "holds a credential or a <private> span")
        memory.text, memory.quote = memory.text or encode(said), redacted(memory.quote)


def _check_forgetting(memory: api.Memory, at: str) -> None:
    for name in ("confidence", "importance"):
        if not 0 <= getattr(memory, name) <= 1:
            refuse(at + name, f"must be from 0 to 1, not {getattr(memory, name)}")
    for name in ("expires_at", "valid_to"):
        if getattr(memory, f"{name}_ms") not in _TIMES_MS:
            refuse(at + name, "must lie in the years 1 to 9999")


def _check_trigger(trigger: api.MemoryTrigger, at: str) -> None:
    if not (trigger.tool or trigger.pattern):
        refuse(f"{at}trigger", "needs a tool, a pattern or both")
    check_name(f"{at}trigger.tool", trigger.tool)
    check_name(f"{at}trigger.pattern", trigger.pattern)
    try:
        reminders.compiled(trigger.pattern)
    except re2.error as error:
        refuse(f"{at}trigger.pattern", f"is not an RE2 pattern: {error.args[0].decode(errors='replace')}")


def check_imported(memory: api.Memory, at: str) -> None:
    """Checks the fields that only an import may set. On any other memory, the gateway sets them."""
    for field in ("id", "superseded_by"):
        check_id(at + field, getattr(memory, field))
    for field in ("derived_from", "conflicts_with", "outdated_by"):
        if len(ids := getattr(memory, field)) > MAX_PAGE or not all(map(memories.ID.fullmatch, ids)):
            refuse(at + field, f"must be up to {MAX_PAGE:,} ids of memories")
    if memory.form:
        _check_choices(f"{at}form", [memory.form], tuple(memories.KIND_OF_FORM))
        memory.kind, memory.form = memory.form, ""
    if not 0 <= memory.version < 1 << 53:
        refuse(f"{at}version", "must be a small positive number")
    for part, value in memory.source.ListFields():
        if isinstance(value, str) and not re.fullmatch(
            r"mem://[0-9a-f]{12,64}" if part.name == "reference" else r"(?:[0-9a-f]{2}){1,32}", value
        ):
            refuse(f"{at}source.{part.name}", "is not as an export has it")


def check_filter(wanted: api.MemoryFilter, caller: Caller) -> None:
    _check_choices("kind", wanted.kinds, memories.KINDS)
    _check_names("tags", wanted.tags)
    check_name("session", wanted.session)
    if wanted.all_owners and not caller.admin:
        raise Forbidden("'all_owners' needs an admin key", param="all_owners")


def check_search(search: api.SearchMemoriesRequest, caller: Caller) -> None:
    check_name("scope", search.scope, required=True)
    _text("query", search.query, _QUERY_BYTES)
    _check_choices("streams", search.streams, get_args(Stream))
    check_filter(search.filter, caller)
    if search.per_session < 0:
        refuse("per_session", "must be at least 1")
    search.limit = check_limit(search.limit, 10, MAX_HITS)


def _text(field: str, data: bytes, max_bytes: int) -> str:
    if len(data) > max_bytes:
        refuse(field, f"has {len(data):,} bytes, more than the limit of {max_bytes:,}")
    try:
        text = decode(data)
    except UnicodeDecodeError:
        refuse(field, "must be UTF-8")
    if not text.strip():
        refuse(field, "is required")
    return text


def _check_names(field: str, names: Collection[str]) -> None:
    if len(names) > MAX_NAMES:
        refuse(field, f"holds {len(names):,} items, more than the limit of {MAX_NAMES}")
    for name in names:
        check_name(field, name)


def _check_choices(field: str, given: Iterable[str], choices: tuple[str, ...]) -> None:
    for value in given:
        if value not in choices:
            refuse(field, f"must be {', '.join(choices[:-1])} or {choices[-1]}, not {shorten(value, 40)!r}")
