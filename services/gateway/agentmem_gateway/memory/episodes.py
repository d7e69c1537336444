"""Making episodes of a conversation's messages, without what must not be remembered."""

import hashlib
import hmac
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.history import find_origins, users_part
from agentmem_gateway.conversation.purpose import Purpose, find_purpose
from agentmem_gateway.wire.message import Call, Message, Tool
from agentmem_kv import echoes, memories, redaction
from agentmem_kv.internal.v1.memory_store_pb2 import PutMemoriesRequest
from agentmem_kv.lazy import lazy
from agentmem_kv.text import dump_json, encode, shorten, valid

_FAILURE = re.compile(
    r"\A\W*(?:tool_use_)?(?:error|failed|fatal|traceback)|(?:exit|return) ?(?:code|status)\W{0,4}[1-9]",
    re.IGNORECASE,
)
# The ways by which a message can come.
SOURCES = ("gateway", "hook", "transcript")
_ARGUMENT_CHARS = 200
# This many sentences of the latest replies are looked up, to learn what they took from memories.
_EARLIER_SENTENCES = 500
_LATEST_RESULTS = 300


@dataclass(frozen=True)
class Said:
    """A message that may become an episode."""

    message: Message
    node_id: bytes
    call: Call | None = None
    reference: str = ""
    # Whether it came after the model's last reply.
    is_latest: bool = False
    # Its own time, if that is known.
    time_ms: int = 0
    # Whether it is neither the user's prompt nor a final answer, although its role could be.
    is_interim: bool = False
    # For a final answer: the files that its turn changed.
    changed_files: Sequence[str] = ()

    @property
    def is_open_question(self) -> bool:
        return self.is_latest and self.message.role == "user"


@dataclass(frozen=True)
class Batch:
    caller: Caller
    conversation_id: bytes
    session: str
    time_ms: int
    said: list[Said]
    # All of the request's messages, its latest question, and the texts that showed it memories.
    history: Sequence[Message]
    question: str
    quotations: Sequence[str]
    tools: Sequence[Tool]
    source: str = SOURCES[0]


class Ids:
    """Equal texts get equal ids. The hash has a key, or else it would give away a short redacted secret."""

    def __init__(self, secret: str) -> None:
        self._key = hmac.digest(secret.encode(), b"episodes", "sha256")

    def episode(self, caller: Caller, message: Message, call: Call | None, *, private: bool) -> str:
        """Owners who say the same each have their own episode. `private` says that the id names the owner."""
        whose = [caller.scope.name, caller.owner] if private else [caller.scope.name]
        return self._of([*whose, message.role, call.signature if call else None], _text(message))

    def echo(self, caller: Caller, sentence: str) -> str:
        """For a sentence that repeated a memory."""
        return self._of([caller.scope.name], sentence.strip())

    def taken(self, echo_id: str, word: str) -> str:
        """For a word that such a sentence took."""
        return self._of([echo_id, "word"], word)

    def private_call(self, caller: Caller, call: Call) -> str:
        return self._of([caller.scope.name, caller.owner, "call"], call.signature)

    def arrival(self, caller: Caller, said: Said, source: str, kept: str = "") -> str:
        """Each source words a message differently. They share the call's id, or the last text part.

        A hook sends only what is `kept` of a message.
        """
        message = said.message
        last = next((part.text for part in reversed(message.parts or ()) if part.text), message.text)
        return self._of(
            [caller.scope.name, caller.scope.session, source, message.role],
            (said.call and said.call.id) or kept or last.strip(),
        )

    def _of(self, whose: Sequence[object], text: str) -> str:
        content = dump_json(whose).encode() + encode(text)
        return hmac.digest(self._key, content, "sha256").hex()[: memories.ID_DIGITS]


class Episodes:
    """Makes one batch's episodes.

    The store's audit trail holds the ids of what earlier replies took from memories. Looking them up
    stops a conversation from storing a memory again after that memory has left its prompt.
    """

    def __init__(self, ids: Ids, batch: Batch) -> None:
        self._ids, self._batch, self._caller = ids, batch, batch.caller

    def first_lookup(self) -> list[str]:
        """What to look up: earlier sentences, private calls and copies, and other arrivals."""
        said = self._batch.said
        copies = filter(None, map(self._other_copy, said))
        calls = (self._ids.private_call(self._caller, one.call) for one in said if one.call)
        elsewhere = (arrival for one in said for arrival in self._other_arrivals(one))
        return [*self._earlier, *calls, *elsewhere, *copies]

    def second_lookup(self, met: Collection[str]) -> list[str]:
        return list(self._earlier_words(met))

    def request(self, met: Collection[str]) -> PutMemoriesRequest:
        """`met` is what both lookups found."""
        batch, caller = self._batch, self._caller
        request = PutMemoriesRequest(actor=caller.actor, action="captured")
        taken = frozenset(word for word_id, word in self._earlier_words(met).items() if word_id in met)
        earlier, withheld = echoes.Source(taken, taken), list[str]()
        for offset_ms, said in enumerate(batch.said, -len(batch.said)):
            private_calls = filter(self._takes_private, said.message.calls)
            withheld += [self._ids.private_call(caller, call) for call in private_calls]
            # What was once kept private stays so when the history is sent again.
            purpose = find_purpose(said.call, batch.tools) if said.call else Purpose()
            text = _redacted_text(said.message, said.call) or "(no output)" * bool(purpose.edits)
            private = self._is_private(said)
            if not private and caller.has_key and batch.source != SOURCES[0]:
                request.now_shared.append(self._id(said, private=True))
            if not text or any(
                known in met for known in (self._other_copy(said), *self._other_arrivals(said))
            ):
                continue
            if said.call:
                # The result may repeat what the call took.
                tainted = self._takes_private(said.call) or self._ids.private_call(caller, said.call) in met
                arguments = "" if tainted else self._arguments(said.call, purpose)
                private = private or tainted
                touch = request.touches[self._id(said, private=private)]
                touch.action, touch.is_latest = memories.hashed(purpose.action), said.is_latest
                touch.reads = valid(purpose.reads[0]) if len(purpose.reads) == 1 else ""
                touch.edits.extend(() if has_failed(text) else map(valid, purpose.edits))
                speaker = f"tool {shorten(said.call.name, 64)}({arguments})"
            elif (speaker := said.message.role) == "assistant":
                text = self._own_words(text, earlier, withheld)
            if caller.scope.session:
                withheld += (self._ids.arrival(caller, said, batch.source, kept) for kept in ("", text))
            text = text and f"{speaker}: {text}"
            if said.changed_files and caller.has_key and not private:
                names = shorten(", ".join(dict.fromkeys(said.changed_files)), 2000)
                text = f"{text or 'assistant:'}\nFiles changed: {redaction.redacted(names)}"
            # A millisecond apart, so that a timeline has them in order.
            self._add(request, said, text, said.time_ms or batch.time_ms + offset_ms, private=private)
        for withheld_id in dict.fromkeys(withheld):
            request.memories.add(id=withheld_id, scope=caller.scope.name, owner=caller.owner)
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
        memory.source.request_id, memory.source.reference = caller.request_id, said.reference
        memory.source.conversation, memory.source.node = batch.conversation_id.hex(), said.node_id.hex()
        if said.message.role == "assistant":
            memory.source.interim = said.is_interim or bool(said.message.calls)
        if said.is_open_question:
            request.said_now.append(memory.id)
        if said.call:
            request.digests[memory.id] = hashlib.sha256(encode(said.message.text)).hexdigest()

    def _is_private(self, said: Said) -> bool:
        """Only a turn is ever shared. Without keys there is nobody to keep anything from."""
        visibility = self._caller.scope.visibility
        is_turn = not (said.call or said.message.calls or said.is_interim)
        if not self._caller.has_key:
            return visibility == memories.PRIVATE
        return not (visibility == memories.SHARED and is_turn)

    def _other_copy(self, said: Said) -> str:
        """The other id under which history that is sent again may be stored, or have been deleted."""
        if self._caller.has_key and not said.is_latest and self._batch.source == SOURCES[0]:
            return self._ids.episode(self._caller, said.message, said.call, private=False)
        is_new = said.is_open_question or self._caller.has_key or self._is_private(said)
        return "" if is_new else self._id(said, private=True)

    def _other_arrivals(self, said: Said) -> list[str]:
        """Only a session that has a name can come by several ways. A transcript can come twice."""
        caller, own = self._caller, self._batch.source
        sources = [
            source for source in SOURCES if (source != own or own == "transcript") and caller.scope.session
        ]
        is_prompt = sources and said.message.role == "user"
        forms = {"", _redacted_text(said.message) if is_prompt else ""}
        return [self._ids.arrival(caller, said, source, kept) for source in sources for kept in forms]

    def _id(self, said: Said, *, private: bool) -> str:
        return self._ids.episode(
            self._caller, said.message, said.call, private=private or self._caller.has_key
        )

    def _own_words(self, reply: str, earlier: echoes.Source, withheld: list[str]) -> str:
        """The reply without its echoes. The ids of what is left out are added to `withheld`."""
        kept, sources = [], [*self._sources, earlier]
        for sentence in echoes.sentences(reply):
            echo = echoes.echo_of(sentence, sources, self._asked)
            if echo.taken:
                echo_id = self._ids.echo(self._caller, sentence)
                withheld += [echo_id, *(self._ids.taken(echo_id, word) for word in echo.taken)]
            kept.append(echo.rest)
        return self._without_secrets("".join(kept)).strip()

    def _takes_private(self, call: Call) -> bool:
        return echoes.echo_of(call.arguments[: echoes.ARGUMENT_CHARS], self._sources, self._asked).private

    def _arguments(self, call: Call, purpose: Purpose) -> str:
        """Of long arguments, only paths stay. An original's text in them would outlive its deletion."""
        is_short = len(call.arguments) <= _ARGUMENT_CHARS and not any(
            map(redaction.holds_only_secrets, purpose.edits)
        )
        kept = call.arguments if is_short else ", ".join(purpose.edits or purpose.reads)[:_ARGUMENT_CHARS]
        return self._without_secrets(redaction.redacted(kept))

    def _without_secrets(self, text: str) -> str:
        return redaction.masked(text, self._secrets)

    @lazy
    def _secrets(self) -> list[str]:
        written = [
            said.call.arguments[:_ARGUMENT_CHARS] if said.call else _text(said.message)
            for said in reversed(self._batch.said)
            if said.message.role != "user"
        ]
        history = self._batch.history
        answered = [(one.message, one.call) for one in self._batch.said if one.call]
        answered += [(history[at], origin.call) for at, origin in find_origins(history).items()][
            -_LATEST_RESULTS:
        ]
        printed = [
            word
            for result, call in answered
            for word in redaction.printed_secrets(result.text, call.arguments)
        ]
        calls = [*(call for _, call in answered), *(call for message in history for call in message.calls)]
        source = "\n".join([*(message.text for message in history), *(call.arguments for call in calls)])
        return [*printed, *redaction.repeated_secrets(written, source)]

    @lazy
    def _sources(self) -> list[echoes.Source]:
        spans = (
            span
            for message in self._batch.history
            for span in redaction.private_spans(message.text, to_the_end=message.role == "user")
        )
        quoted = (memory for quotation in self._batch.quotations for memory in echoes.memories_in(quotation))
        return [*quoted, *(echoes.Source.of(span, private=True) for span in spans)]

    @lazy
    def _asked(self) -> frozenset[str]:
        return echoes.words_of(redaction.without_spans(self._batch.question))

    @lazy
    def _earlier(self) -> dict[str, str]:
        """The latest sentences of earlier replies, by their ids."""
        if all(said.message.role != "assistant" for said in self._batch.said):
            return {}
        sentences = (
            sentence
            for message in reversed(self._batch.history)
            if message.role == "assistant"
            for sentence in echoes.sentences(_redacted_text(message))
            if any(map(str.isalnum, sentence))
        )
        return {
            self._ids.echo(self._caller, sentence): sentence
            for sentence in islice(sentences, _EARLIER_SENTENCES)
        }

    def _earlier_words(self, met: Collection[str]) -> dict[str, str]:
        """The words of the earlier sentences that repeated a memory, by their ids."""
        return {
            self._ids.taken(echo_id, word): word
            for echo_id, sentence in self._earlier.items()
            if echo_id in met
            for word in echoes.words_of(sentence)
        }


def _text(message: Message) -> str:
    return (message.text_without_thinking if message.role == "assistant" else message.text).strip()


def _redacted_text(message: Message, call: Call | None = None) -> str:
    """Empty if there is nothing to remember."""
    if message.role not in ("user", "assistant", "tool"):
        return ""
    text = users_part(message) if message.role == "user" else _text(message)
    if call and echoes.is_quotation(text):
        return ""
    return redaction.remembered(text, call.arguments if call else None)


def has_failed(result: str) -> bool:
    return bool(_FAILURE.search(result[:200]))
