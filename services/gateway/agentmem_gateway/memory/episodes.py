"""Making episodes of a conversation's messages, without what must not be remembered."""

import hashlib
import hmac
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from agentmem_gateway.caller import Caller
from agentmem_gateway.memory import echoes, redaction
from agentmem_gateway.memory.client import actor_of
from agentmem_gateway.messages import Call, calls_of, text_of, without_thinking
from agentmem_kv import memories
from agentmem_kv.internal.v1.memory_store_pb2 import PutMemoriesRequest
from agentmem_kv.references import omission
from agentmem_kv.text import JsonObject, dump_json, encode, shorten

_KEPT_CHARS = 100_000
_ARGUMENT_CHARS = 200
# A secret that a cut parts from its label lies within this of the cut.
_MARGIN_CHARS = 5000
# So many of the latest replies' sentences are looked up, for what they took from memories.
_EARLIER_SENTENCES = 500


@dataclass(frozen=True)
class Said:
    message: JsonObject
    node_id: bytes
    call: Call | None = None
    reference: str = ""
    is_open_question: bool = False


@dataclass(frozen=True)
class Batch:
    caller: Caller
    conversation_id: bytes
    session: str
    time_ms: int
    said: list[Said]
    # All of the request's messages, its latest question, and the texts that showed it memories.
    history: Sequence[JsonObject]
    question: str
    quotations: Sequence[str]


class Ids:
    """Equal for equal text. Keyed, since a plain hash would give away a short redacted secret."""

    def __init__(self, secret: str) -> None:
        self._key = hmac.digest(secret.encode(), b"episodes", "sha256")

    def episode(self, caller: Caller, message: JsonObject, call: Call | None, *, private: bool) -> str:
        whose = [caller.scope.name, *[caller.owner] * private, message["role"], call and call.signature]
        return self._of(whose, _text(message))

    def echo(self, caller: Caller, sentence: str) -> str:
        """For a sentence that repeated a memory."""
        return self._of([caller.scope.name], sentence.strip())

    def taken(self, echo_id: str, word: str) -> str:
        """For a word that such a sentence took."""
        return self._of([echo_id, "word"], word)

    def private_call(self, caller: Caller, call: Call) -> str:
        return self._of([caller.scope.name, caller.owner, "call"], call.signature)

    def _of(self, whose: Sequence[object], text: str) -> str:
        content = dump_json(whose).encode() + encode(text)
        return hmac.digest(self._key, content, "sha256").hex()[: memories.ID_DIGITS]


class Episodes:
    """One batch's. The store's trail knows, by ids alone, what earlier replies took from memories.

    So a conversation does not bring back a memory that has since left its prompt.
    """

    def __init__(self, ids: Ids, batch: Batch) -> None:
        self._ids, self._batch, self._caller = ids, batch, batch.caller

    def first_lookup(self) -> list[str]:
        twins = (self._id(each, private=True) for each in self._batch.said if not each.is_open_question)
        calls = (self._ids.private_call(self._caller, each.call) for each in self._batch.said if each.call)
        return [*self._earlier, *calls, *(() if self._caller.scope.private else twins)]

    def second_lookup(self, met: Collection[str]) -> list[str]:
        return list(self._earlier_words(met))

    def request(self, met: Collection[str]) -> PutMemoriesRequest:
        """`met` is what both lookups found."""
        batch, caller = self._batch, self._caller
        request = PutMemoriesRequest(actor=actor_of(caller), action="captured")
        taken = frozenset(word for word_id, word in self._earlier_words(met).items() if word_id in met)
        earlier, withheld = echoes.Source(taken, taken), list[str]()
        for at, said in enumerate(batch.said, -len(batch.said)):
            private_calls = filter(self._takes_private, calls_of(said.message))
            withheld += [self._ids.private_call(caller, each) for each in private_calls]
            # What was once kept private stays so when the history is sent again.
            if not (text := _redacted_text(said.message, said.call)) or self._id(said, private=True) in met:
                continue
            private = caller.scope.private
            if said.call:
                # The result may repeat what the call took.
                tainted = self._takes_private(said.call) or self._ids.private_call(caller, said.call) in met
                arguments, private = "" if tainted else self._arguments(said.call), private or tainted
                text = f"tool {shorten(said.call.name, 64)}({arguments}): {text}"
            elif said.message["role"] == "assistant":
                text = self._own_words(text, earlier, withheld)
                text = text and f"assistant: {text}"
            else:
                text = f"{said.message['role']}: {text}"
            # A millisecond apart, so that a timeline has them in order.
            self._add(request, said, text, batch.time_ms + at, private=private)
        for each in dict.fromkeys(withheld):
            request.memories.add(id=each, scope=caller.scope.name, owner=caller.owner)
        return request

    def _add(
        self, request: PutMemoriesRequest, said: Said, text: str, time_ms: int, *, private: bool
    ) -> None:
        batch, caller = self._batch, self._caller
        memory = request.memories.add(
            id=self._id(said, private=private),
            scope=caller.scope.name,
            text=encode(text),
            session=batch.session,
            time_ms=time_ms,
            kind="episode",
            owner=caller.owner,
            visibility=memories.PRIVATE if private else memories.SHARED,
            version=1,
        )
        memory.source.request_id, memory.source.reference = caller.record.id, said.reference
        memory.source.conversation, memory.source.node = batch.conversation_id.hex(), said.node_id.hex()
        if said.is_open_question:
            request.said_now.append(memory.id)
        if said.call:
            request.digests[memory.id] = hashlib.sha256(encode(text_of(said.message))).hexdigest()

    def _id(self, said: Said, *, private: bool) -> str:
        return self._ids.episode(self._caller, said.message, said.call, private=private)

    def _own_words(self, reply: str, earlier: echoes.Source, withheld: list[str]) -> str:
        """Adds the ids of what it leaves out to `withheld`."""
        kept, sources = [], [*self._sources, earlier]
        for sentence in echoes.sentences(reply):
            echo = echoes.echo_of(sentence, sources, self._asked)
            if echo.taken:
                echo_id = self._ids.echo(self._caller, sentence)
                withheld += [echo_id, *(self._ids.taken(echo_id, word) for word in echo.taken)]
            kept.append(echo.rest)
        return self._without_secrets("".join(kept)).strip()

    def _takes_private(self, call: Call) -> bool:
        return echoes.echo_of(call.arguments[:_MARGIN_CHARS], self._sources, self._asked).private

    def _arguments(self, call: Call) -> str:
        """Long ones may be another original's text, and would outlive its deletion."""
        is_short = len(call.arguments) <= _ARGUMENT_CHARS
        return self._without_secrets(redaction.redacted(call.arguments)) if is_short else ""

    def _without_secrets(self, text: str) -> str:
        for each in self._secrets:
            text = text.replace(each, redaction.REDACTED)
        return text

    @cached_property
    def _secrets(self) -> list[str]:
        written = [
            each.call.arguments[:_ARGUMENT_CHARS] if each.call else _text(each.message)
            for each in reversed(self._batch.said)
            if each.message["role"] != "user"
        ]
        return redaction.repeated_secrets(written, "\n".join(map(text_of, self._batch.history)))

    @cached_property
    def _sources(self) -> list[echoes.Source]:
        spans = (
            span
            for each in self._batch.history
            for span in redaction.private_spans(text_of(each), to_the_end=each["role"] == "user")
        )
        quoted = (memory for each in self._batch.quotations for memory in echoes.memories_in(each))
        return [*quoted, *(echoes.Source.of(each, private=True) for each in spans)]

    @cached_property
    def _asked(self) -> frozenset[str]:
        return echoes.words_of(redaction.without_spans(self._batch.question))

    @cached_property
    def _earlier(self) -> dict[str, str]:
        """The latest sentences of earlier replies, by their ids."""
        if all(each.message["role"] != "assistant" for each in self._batch.said):
            return {}
        sentences = (
            sentence
            for each in reversed(self._batch.history)
            if each["role"] == "assistant"
            for sentence in echoes.sentences(_redacted_text(each))
            if any(map(str.isalnum, sentence))
        )
        return {self._ids.echo(self._caller, each): each for each in islice(sentences, _EARLIER_SENTENCES)}

    def _earlier_words(self, met: Collection[str]) -> dict[str, str]:
        """The words of those that repeated a memory, by their ids."""
        return {
            self._ids.taken(echo_id, word): word
            for echo_id, sentence in self._earlier.items()
            if echo_id in met
            for word in echoes.words_of(sentence)
        }


def _text(message: JsonObject) -> str:
    return (without_thinking(message) if message["role"] == "assistant" else text_of(message)).strip()


def _redacted_text(message: JsonObject, call: Call | None = None) -> str:
    """Empty if there is nothing to remember."""
    if message["role"] not in ("user", "assistant", "tool"):
        return ""
    text = redaction.without_spans(_text(message), to_the_end=not call).strip()
    if call and is_quotation(text):
        return ""
    if len(text) <= _KEPT_CHARS + 2 * _MARGIN_CHARS:
        return redaction.redacted(text)
    half, wider = _KEPT_CHARS // 2, _KEPT_CHARS // 2 + _MARGIN_CHARS
    start, end = redaction.redacted(text[:wider])[:half], redaction.redacted(text[-wider:])[_MARGIN_CHARS:]
    return f"{start}\n{omission(f'about {len(text) - _KEPT_CHARS} characters')}\n{end}"


def is_quotation(result: str) -> bool:
    """Whether a tool's result shows memories."""
    return memories.MARK in result[:200]
