"""The prefix doctor: why a prompt does not extend its conversation's last one, and what that costs.

A changed head changes every node id, so a conversation is recognised here by its messages alone.
Each gateway remembers only the prompts that it has served.
"""

import json
from array import array
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

from agentmem_gateway import line_changes
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.head import Head
from agentmem_gateway.messages import text_of
from agentmem_gateway.record import PrefixBreak
from agentmem_kv.lru import Lru
from agentmem_kv.settings import Band
from agentmem_kv.text import JsonObject, dump_json, shorten
from agentmem_kv.tokens import TokenCounter

Patterns = Mapping[Band, Sequence[str]]
_CACHE_BYTES = 16 << 20
# How many messages a request may add, and still be recognised.
_LOOK_BACK = 64
_LINE_CHARS = 300
_ADVICE = {
    "tools_changed": "Send the same tools on every request of a conversation. Their order does not matter.",
    "history_edited": "Send earlier messages unchanged. Put a clock or a reminder into the system prompt, in"
    " <agentmem:per-request> tags, and leave trimming to the gateway's folding.",
    "fold": "A larger context_budget folds less often.",
    "rendered_anew": "An original was deleted, a part was down, or a reply was regenerated. It happens once.",
}


@dataclass(frozen=True)
class _Last:
    head: Head
    root_id: bytes
    prints: "array[int]"
    sizes: "array[int]"
    folds: int


class Doctor:
    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        self._known: Lru[tuple[str, Hashable], _Last] = Lru(_CACHE_BYTES)

    def forget(self, tenant: str) -> None:
        self._known.discard_where(lambda key, _: key[0] == tenant)

    def examine(self, conversation: Conversation) -> PrefixBreak | None:
        """Also remembers this prompt."""
        if not conversation.sent:
            return None
        setup, body = conversation.setup, conversation.setup.request.body
        tenant, scope = (
            setup.caller.tenant,
            hash((setup.caller.owner, body.get("user"), body.get("cache_salt"), setup.request.model)),
        )
        folds = sum(each.fold is not None for each in conversation.renderings)
        now = _Last(
            setup.head,
            conversation.root_id,
            array("q", conversation.prints),
            array("q", conversation.sizes()),
            folds,
        )
        keys = _keys(conversation, scope)
        # An unchanged history is the surest sign. After an edit, its latest messages must do.
        candidates = [each[kind] for kind in range(3) for each in keys]
        last = next(
            filter(None, (self._known.get((tenant, key)) for key in candidates if key is not None)), None
        )
        # A head that changes on every request is this entry's alone.
        size = (
            600 + 6 * len(now.prints) + (0 if last and last.head is now.head else len(now.head.copy.content))
        )
        for key in keys[0]:
            if key is not None:
                self._known.put((tenant, key), now, size)
        found = _compare(last, now, setup.model.counter, self._patterns) if last else None
        if conversation.folded_from is not None and not found:
            shared = len(last.prints) if last else len(now.prints) - 1
            cost = sum(now.sizes[conversation.folded_from : shared])
            return _break("fold", f"messages[{setup.head.length + conversation.folded_from}]", cost)
        return found


def _keys(conversation: Conversation, scope: int) -> list[tuple[int | None, ...]]:
    """For each of the latest places at which an earlier request may have ended, latest first."""
    prints, sent = conversation.prints, conversation.sent
    whole = list(accumulate(prints, lambda before, each: hash((before, each)), initial=scope))[1:]
    keys: list[tuple[int | None, ...]] = []
    for end in range(len(sent) - 1, max(-1, len(sent) - 1 - _LOOK_BACK), -1):
        if end + 1 < len(sent) and sent[end + 1]["role"] != "assistant":
            continue
        reply = next(
            (at for at in range(end, max(-1, end - _LOOK_BACK), -1) if sent[at]["role"] == "assistant"), None
        )
        # A call's id or a long text makes a reply its conversation's own. "Done." does not.
        if reply is not None and (sent[reply].get("tool_calls") or len(text_of(sent[reply])) > 40):
            keys.append(
                (
                    whole[end],
                    hash((scope, *prints[reply : end + 1])),
                    hash((scope, 0, prints[0], prints[reply])),
                )
            )
        else:
            keys.append((whole[end], None, None))
    return keys


def _compare(last: _Last, now: _Last, counter: TokenCounter, patterns: Patterns) -> PrefixBreak | None:
    if last.head.digest != now.head.digest:
        found = _compare_heads(last.head, now.head, min(sum(last.sizes), sum(now.sizes)), counter, patterns)
        # Two agents may be asked the same first question.
        is_another = len(now.prints) == 1 and found.cause not in ("timestamp", "nonce")
        return None if is_another else found
    shared = range(min(len(last.prints), len(now.prints)))
    at, cause = next((at for at in shared if last.prints[at] != now.prints[at]), None), "history_edited"
    if at is None and last.folds == now.folds:
        at, cause = next((at for at in shared if last.sizes[at] != now.sizes[at]), None), "rendered_anew"
    if at is None:
        return None
    return _break(cause, f"messages[{now.head.length + at}]", min(sum(last.sizes[at:]), sum(now.sizes[at:])))


def _compare_heads(
    old: Head, new: Head, history_tokens: int, counter: TokenCounter, patterns: Patterns
) -> PrefixBreak:
    """Costs are for templates that put the tools after the system prompt, as most do."""
    cost = min(old.tokens_after, new.tokens_after) + history_tokens
    for position, (before, after) in enumerate(
        zip_longest(old.messages, new.messages, fillvalue=JsonObject())
    ):
        if before != after:
            lines = enumerate(
                zip_longest(*(text_of(each).split("\n") for each in (before, after)), fillvalue="")
            )
            number, (old_line, new_line) = next(
                ((at, pair) for at, pair in lines if pair[0] != pair[1]), (0, ("", ""))
            )
            cost -= counter.size("\n".join(text_of(after).split("\n")[:number]))
            return _changed_line(
                old_line, new_line, f"messages[{position}], line {number + 1}", max(cost, 0), patterns
            )
        cost -= counter.size(text_of(after))
    before, after = ({dump_json(each): _name(each) for each in head.tools} for head in (old, new))
    names = sorted({name for _, name in before.items() ^ after.items()})
    return PrefixBreak(
        "tools_changed",
        "tools",
        max(cost, 0),
        shorten(", ".join(names), _LINE_CHARS),
        _ADVICE["tools_changed"],
    )


def _changed_line(old: str, new: str, place: str, cost: int, patterns: Patterns) -> PrefixBreak:
    if (cause := line_changes.cause_of(old[:2000], new[:2000])) and line_changes.holds_more(new):
        advice = "Put the part of this line that changes in <agentmem:per-request> tags."
    elif cause:
        named = [*patterns.get("per_request", ()), line_changes.pattern_for(old, new)]
        setting = json.dumps({**patterns, "per_request": named}).replace("'", "\\u0027")
        advice = f"Put it in <agentmem:per-request> tags, or set AGENTMEM_BAND_PATTERNS='{setting}'"
    else:
        advice = "Put text that changes in <agentmem:volatile> tags, or name it as volatile in band_patterns."
    return PrefixBreak(cause or "system_prompt_edited", place, cost, shorten(new or old, _LINE_CHARS), advice)


def _name(tool: JsonObject) -> str:
    return str((tool.get("function") or tool).get("name", ""))


def _break(cause: str, place: str, cost: int) -> PrefixBreak:
    return PrefixBreak(cause, place, cost, "", _ADVICE[cause])
