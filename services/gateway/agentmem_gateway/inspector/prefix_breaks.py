"""The prefix doctor: why a prompt does not extend its conversation's last prompt, and what that costs.

A changed head changes every node id. So the doctor recognises a conversation by its messages alone.
Each gateway remembers only the prompts that it has served itself.
"""

import json
import secrets
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, starmap, zip_longest

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.head import Head
from agentmem_gateway.inspector import line_changes
from agentmem_kv.lru import Lru
from agentmem_kv.settings import Band
from agentmem_kv.text import JsonObject, dump_json, shorten
from agentmem_kv.tokens import TokenCounter

Patterns = Mapping[Band, Sequence[str]]
_CACHE_BYTES = 16 << 20
# How many messages a request may add, and still be recognised.
_LOOK_BACK = 64
# A reply that is longer than this belongs to one conversation. "Done." could be anyone's.
_DISTINCT_REPLY_CHARS = 40
_LINE_CHARS = 300
_CHANGES_BY_ITSELF = ("timestamp", "nonce")
_ADVICE = {
    "tools_changed": "Send the same tools on every request of a conversation. Their order does not matter.",
    "history_edited": "Send earlier messages unchanged. Put a clock or a reminder into the system prompt, in"
    " <agentmem:per-request> tags, and leave trimming to the gateway's folding.",
    "rendered_anew": "An original was deleted, a part was down, or a reply was regenerated. It happens once.",
}


@dataclass(frozen=True)
class PrefixBreak:
    cause: str
    place: str
    # How much the engine had cached, and must now compute again.
    cost_tokens: int
    text: str
    advice: str

    def summary(self) -> JsonObject:
        """Leaves out the text and the advice, because those may quote the prompt."""
        return {"cause": self.cause, "place": self.place, "cost_tokens": self.cost_tokens}


@dataclass(frozen=True)
class _Outline:
    """What the doctor remembers of a prompt."""

    head: Head
    # For each message after the head.
    fingerprints: "array[int]"
    sizes: "array[int]"
    folds: int
    run_id: bytes


class PrefixDoctor:
    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        self._known: Lru[tuple[str, int], _Outline] = Lru(_CACHE_BYTES)

    def forget_tenant(self, tenant: str) -> None:
        self._known.discard_where(lambda key, _: key[0] == tenant)

    def examine(self, conversation: Conversation) -> tuple[bytes, PrefixBreak | None]:
        """Compares the prompt with its run's last prompt, and remembers it for the next time.

        It also returns the run's id, which is that of the first conversation in it that the doctor saw.
        """
        if not conversation.nodes:
            return conversation.id, None
        tenant, nodes = conversation.tenant, conversation.nodes
        fingerprints = array("q", [node.fingerprint for node in nodes])
        endings = _ending_keys(conversation, fingerprints)
        # Every ending's surest key is tried before any ending's less sure key.
        candidates = (key for keys in zip_longest(*endings) for key in keys if key is not None)
        last = next(filter(None, (self._known.get((tenant, key)) for key in candidates)), None)
        now = _Outline(
            conversation.head,
            fingerprints,
            array("q", conversation.sizes),
            sum(node.rendering.fold is not None for node in nodes),
            self._run_id(conversation, endings, last),
        )
        size = 600 + 6 * len(nodes)
        if not last or last.head is not now.head:  # Otherwise the entries share one head.
            size += len(now.head.copy.content)
        for key in endings[0]:
            self._known.put((tenant, key), now, size)
        if last:
            return now.run_id, _compare(last, now, conversation.counter, self._patterns)
        return now.run_id, self._examine_opening(conversation, now, size)

    def _run_id(
        self, conversation: Conversation, endings: Sequence[Sequence[int]], last: _Outline | None
    ) -> bytes:
        """A task that is run again has the same conversation's id, so its run's id gets a suffix."""
        if conversation.last_reply < 0:
            is_again = last is not None and last.run_id.startswith(conversation.id)
            return conversation.id + (secrets.token_bytes(4) if is_again else b"")
        # An earlier run may have got just as far, so the step before this one tells which run this is.
        before = self._known.get((conversation.tenant, endings[1][0])) if endings[1:] else None
        return found.run_id if (found := before or last) else conversation.id

    def _examine_opening(self, conversation: Conversation, now: _Outline, size: int) -> PrefixBreak | None:
        """A new conversation could share the head of the caller's last one, but for a clock or a nonce."""
        head, request = now.head, conversation.request
        shape = [tool.name for tool in head.tools], [message.text.count("\n") for message in head.messages]
        key = conversation.tenant, hash((conversation.owner, request.cache_salt, request.model, str(shape)))
        last = self._known.get(key)
        self._known.put(key, now, size)
        if not last or last.head.digest == head.digest:
            return None
        found = _compare_heads(last.head, head, 0, conversation.counter, self._patterns)
        return found if found.cause in _CHANGES_BY_ITSELF else None


def _ending_keys(conversation: Conversation, fingerprints: Sequence[int]) -> list[list[int]]:
    """Keys for each position at which this request or an earlier one may have ended, latest first.

    The surest key hashes the whole history up to there. Two more keys survive an edit of the history:
    one hashes the messages from the last reply on, and one the first message and the last reply.
    """
    sent, request = conversation.sent, conversation.request
    who = hash((conversation.owner, request.user, request.cache_salt, request.model))
    histories = list(accumulate(fingerprints, lambda before, latest: hash((before, latest)), initial=who))[1:]
    endings = []
    for end in reversed(range(max(0, len(sent) - _LOOK_BACK), len(sent))):
        if end + 1 < len(sent) and sent[end + 1].role != "assistant":
            continue
        earlier = range(end, max(-1, end - _LOOK_BACK), -1)
        reply = next((position for position in earlier if sent[position].role == "assistant"), None)
        keys = [histories[end]]
        if reply is not None and (sent[reply].calls or len(sent[reply].text) > _DISTINCT_REPLY_CHARS):
            keys += [
                hash((who, *fingerprints[reply : end + 1])),
                hash((who, 0, fingerprints[0], fingerprints[reply])),
            ]
        endings.append(keys)
    return endings


def _compare(last: _Outline, now: _Outline, counter: TokenCounter, patterns: Patterns) -> PrefixBreak | None:
    if last.head.digest != now.head.digest:
        found = _compare_heads(last.head, now.head, min(sum(last.sizes), sum(now.sizes)), counter, patterns)
        # Two different agents may be asked the same first question. That is no break.
        is_another_agent = len(now.sizes) == 1 and found.cause not in _CHANGES_BY_ITSELF
        return None if is_another_agent else found
    position, cause = _first_difference(last.fingerprints, now.fingerprints), "history_edited"
    if position is None and last.folds == now.folds:
        position, cause = _first_difference(last.sizes, now.sizes), "rendered_anew"
    if position is None:
        return None
    cost = min(sum(last.sizes[position:]), sum(now.sizes[position:]))
    return PrefixBreak(cause, f"messages[{now.head.length + position}]", cost, "", _ADVICE[cause])


def _first_difference(old: Sequence[object], new: Sequence[object]) -> int | None:
    return next((index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)


def _compare_heads(
    old: Head, new: Head, history_tokens: int, counter: TokenCounter, patterns: Patterns
) -> PrefixBreak:
    """The cost assumes that the template puts the tools after the system prompt, as most templates do."""
    cost = min(old.tokens_after, new.tokens_after) + history_tokens
    for position, (before, after) in enumerate(zip_longest(old.messages, new.messages)):
        old_text, new_text = (message.text if message else "" for message in (before, after))
        if before != after:
            pairs = enumerate(zip_longest(old_text.split("\n"), new_text.split("\n"), fillvalue=""))
            changed = ((index, pair) for index, pair in pairs if pair[0] != pair[1])
            index, (old_line, new_line) = next(changed, (0, ("", "")))
            cost -= counter.size("\n".join(new_text.split("\n")[:index]))
            return _changed_line(
                old_line, new_line, f"messages[{position}], line {index + 1}", max(cost, 0), patterns
            )
        cost -= counter.size(new_text)
    old_tools, new_tools = ({(tool.name, dump_json(tool.raw)) for tool in head.tools} for head in (old, new))
    names = shorten(", ".join(sorted({name for name, _ in old_tools ^ new_tools})), _LINE_CHARS)
    return PrefixBreak("tools_changed", "tools", max(cost, 0), names, _ADVICE["tools_changed"])


def _changed_line(old: str, new: str, place: str, cost: int, patterns: Patterns) -> PrefixBreak:
    is_part = line_changes.holds_more(new)
    parts = line_changes.changed_sentences(old, new) if is_part else [(old, new)]
    old, new = parts[0]
    if cause := line_changes.cause_of(old[:2000], new[:2000]):
        suggest = line_changes.pattern_for_part if is_part else line_changes.pattern_for
        changing = (part for part in parts if line_changes.cause_of(*(text[:2000] for text in part)))
        named = [*dict.fromkeys([*patterns.get("per_request", ()), *starmap(suggest, changing)])]
        setting = json.dumps({**patterns, "per_request": named}).replace("'", "\\u0027")
        advice = f"Put it in <agentmem:per-request> tags, or set AGENTMEM_BAND_PATTERNS='{setting}'"
    else:
        advice = "Put text that changes in <agentmem:volatile> tags, or name it as volatile in band_patterns."
    return PrefixBreak(cause or "system_prompt_edited", place, cost, shorten(new, _LINE_CHARS), advice)
