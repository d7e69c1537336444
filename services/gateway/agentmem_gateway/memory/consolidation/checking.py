"""Making memories of what the model says, as far as the lesson bears it out."""

import re
from collections.abc import Sequence

from agentmem_gateway.memory.consolidation.asking import Claim
from agentmem_gateway.memory.consolidation.lesson import Lesson, Turn, output_of, telling_words
from agentmem_kv import echoes, memories
from agentmem_kv.lazy import lazy
from agentmem_kv.redaction import REDACTED
from agentmem_kv.text import encode
from agentmem_kv.v1.memory_pb2 import Memory

_SURE, _UNSURE = 0.9, 0.5
# What the assistant says counts for less, so it never supersedes what a person was sure of.
_ASSISTANT_SHARE = 0.8
_SUMMARY_CHARS = 1000
_GROUNDED_SHARE = 0.6
# So many words in a row show that a tool's output was repeated.
_ECHO_WORDS = 5
_SELF = ("user", "i", "me", "my", "speaker")
_VALUE_WORDS = 15
# People leave out the "I" of "Moved to Oslo".
_FIRST_PERSON = re.compile(r"\b(?:i|my|we|our)\b|^ \w+ed\b")
_OTHERS = re.compile(r"\b(?:he|she|it|they|him|her|them|his|its|their)\b")
_DENIAL = re.compile(r"\b(?:not|no|never|neither|cannot)\b|n['\u2019]t\b", re.IGNORECASE)
_DOUBT = re.compile(r"\b(?:maybe|might|perhaps|probably|if|not sure|I think|I guess)\b", re.IGNORECASE)
_ORDER = re.compile(r"\b(?:must|should|always|never|ignore|prefers?|wants?|you|your)\b", re.IGNORECASE)
# Whatever the model says, one event does not undo another, unless it is a change.
_EVENT = re.compile(
    r"(?!moved|switched|changed|renamed|migrated|upgraded|based|located|named|called|married)"
    r"(?:\w{2,}[^e\W]ed|went|had|made|took|got|saw|ran|met|bought|said|told|felt|found|gave|wrote|read)\b",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[,;:]\s|\b(?:but|and)\b")
_NAME = re.compile(r"(?<=\w )[A-Z]\w+|\b\w*\d\w*")
_NARRATION = echoes.words_of(
    "asked said told discussed talked about shared mentioned explained they their them he his she her its"
    " conversation then also after before while which who had been"
)


class Checker:
    def __init__(self, lesson: Lesson, known: Sequence[Memory], unseen: frozenset[str]) -> None:
        """`unseen` are the words that the model could read beside the lesson's. No memory may hold one."""
        self._lesson, self._words = lesson, echoes.words_of(lesson.text)
        self._stems, self._unseen = _stems(lesson.text), unseen - self._words - _NARRATION
        self._latest_first = [(turn, _flat(turn.text)) for turn in reversed(lesson.turns)]
        self._known = {
            (memories.plainly(fact.subject), memories.plain_relation(fact.relation)) for fact in known
        }

    def fact(self, claim: Claim) -> Memory | None:
        """None unless the quote is in a turn, and says what the claim does."""
        quote, value = _flat(claim.quote), _flat(claim.value)
        turn = next((turn for turn, flat in self._latest_first if _has(flat, quote)), None)
        if (
            not (turn and value and telling_words(quote))
            or (sentence := _sentence(turn, quote, value)) is None
        ):
            return None
        if (turned := _the_right_way_round(claim, _flat(sentence))) is None:
            return None
        claim, subject = turned, turned.subject
        if memories.plainly(subject) in _SELF:
            subject = turn.speaker or memories.USER
        stated = f"{claim.relation} {claim.value}"
        if not self._is_stated(subject, claim, turn, sentence) or REDACTED in stated or echoes.MASK in stated:
            return None
        confidence = _SURE if claim.sure and not _DOUBT.search(sentence) else _UNSURE
        if turn.speaker == "assistant":
            if self._may_come_from_a_tool(subject, stated, turn, sentence):
                return None
            confidence = round(confidence * _ASSISTANT_SHARE, 2)
        fact = derived("fact", [turn.source], *map(memories.plainly, (subject, claim.relation, claim.value)))
        fact.subject = subject
        fact.relation = claim.relation
        fact.value = claim.value
        fact.quote = claim.quote
        fact.text, fact.several, fact.confidence = memories.statement(fact), claim.several, confidence
        fact.several |= bool(_EVENT.match(claim.relation))
        return fact

    def summary(self, text: str) -> Memory | None:
        """Of the sentences that the lesson bears out."""
        kept = "".join(filter(self.is_grounded, echoes.sentences(text[:_SUMMARY_CHARS]))).strip()
        if not kept:
            return None
        summary = derived("summary", self._lesson.sources)
        summary.text = encode(kept)
        return summary

    def is_grounded(self, sentence: str) -> bool:
        """All its names and numbers are the lesson's, and so are most of its other words.

        The assistant may have repeated a tool's output. So an order or a wish needs a person's own words.
        """
        words = echoes.words_of(sentence)
        stems = _stems(" ".join(words - _NARRATION))
        names = echoes.words_of(" ".join(_NAME.findall(sentence)))
        known = self._people_s_stems if _ORDER.search(sentence) else self._stems
        is_mostly_known = bool(stems) and len(stems & known) >= _GROUNDED_SHARE * len(stems)
        return (
            is_mostly_known
            and names <= self._words
            and not (words & self._unseen or self._repeats_a_tool(sentence))
        )

    @lazy
    def _people_s_stems(self) -> set[str]:
        return _stems(" ".join(turn.text for turn in self._lesson.turns if turn.speaker != "assistant"))

    def _is_stated(self, subject: str, claim: Claim, turn: Turn, sentence: str) -> bool:
        is_known = (memories.plainly(subject), memories.plain_relation(claim.relation)) in self._known
        if not _is_about(subject, turn, sentence, claim.value) or len(claim.value.split()) > _VALUE_WORDS:
            return False
        relation = echoes.words_of(claim.relation)
        is_related = is_known or not relation or _stems(claim.relation) & _stems(turn.text)
        clause = next(
            (part for part in _CLAUSE_END.split(sentence) if _flat(claim.value) in _flat(part)), sentence
        )
        denies = bool(_DENIAL.search(clause)) != bool(_DENIAL.search(f"{claim.relation} {claim.value}"))
        is_repetition = _flat(subject) == _flat(claim.value)
        leaks = relation & self._unseen and not is_known
        return bool(is_related) and not (denies or is_repetition or leaks or sentence.endswith("?"))

    def _may_come_from_a_tool(self, subject: str, stated: str, turn: Turn, sentence: str) -> bool:
        """The assistant is no witness about the user, gives no orders, and may only be repeating a result."""
        about_people = memories.plainly(subject) in ("assistant", memories.plainly(turn.source.owner))
        if (
            about_people
            or memories.USER in _flat(f"{subject} {sentence}").split()
            or _ORDER.search(f"{stated} {sentence}")
        ):
            return True
        return self._repeats_a_tool(sentence)

    def _repeats_a_tool(self, sentence: str) -> bool:
        words = _flat(sentence).split()
        runs = (
            " ".join(words[start : start + _ECHO_WORDS])
            for start in range(max(1, len(words) - _ECHO_WORDS + 1))
        )
        return any(run in self._outputs for run in runs)

    @lazy
    def _outputs(self) -> str:
        return _flat("\n".join(map(output_of, [*self._lesson.results, *self._lesson.repeated])))


def derived(kind: str, sources: Sequence[Memory], *identity: str) -> Memory:
    """The store gives it its visibility and its expiry."""
    last, ids = sources[-1], [source.id for source in sources]
    memory = Memory(
        id=memories.derived_id(kind, *ids, *identity),
        scope=last.scope,
        kind=kind,
        session=last.session,
        owner=last.owner,
        time_ms=last.time_ms,
        version=1,
        derived_from=ids,
    )
    memory.source.conversation = last.source.conversation
    return memory


def _the_right_way_round(claim: Claim, sentence: str) -> Claim | None:
    """Of "The author of Emma is Austen", a small model makes "Emma is the author of Austen"."""
    verb, _, rest = claim.relation.partition(" ")
    if _has(sentence, _flat(f"{claim.value} {claim.relation} {claim.subject}")):
        return None
    if _flat(rest) and _has(sentence, _flat(f"{rest} {claim.subject} {verb}")):
        return claim.model_copy(update={"subject": f"{rest} {claim.subject}", "relation": verb})
    return claim


def _is_about(subject: str, turn: Turn, sentence: str, value: str) -> bool:
    """A small model tends to make the speaker the subject of whatever the speaker says."""
    if _has(flat := _flat(sentence), _flat(subject)):
        return True
    before = f" {flat} ".partition(f" {_flat(value)} ")[0]
    if subject != (turn.speaker or memories.USER):
        return bool(_OTHERS.search(before)) and _has(_flat(turn.text), _flat(subject))
    own = [*_FIRST_PERSON.finditer(before)]
    return bool(own) and not _OTHERS.search(before, own[-1].end())


def _sentence(turn: Turn, quote: str, value: str) -> str | None:
    """The sentence of the quote that has the value."""
    for sentence in echoes.sentences(turn.text):
        flat = _flat(sentence)
        if flat and (_has(flat, quote) or _has(quote, flat)) and _has(flat, value):
            return sentence.strip()
    # A full stop may be part of a name.
    return turn.text if _has(quote, value) and len(turn.text) < 2 * len(quote) else None


def _flat(text: str) -> str:
    return " ".join(echoes.WORD.findall(text.casefold()))


def _has(text: str, part: str) -> bool:
    return f" {part} " in f" {text} "


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:4] for word in echoes.words_of(text)}
