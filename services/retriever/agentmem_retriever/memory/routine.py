"""The words with which people steer an agent. "Commit and push" is about the work at hand, and no other."""

import re
from collections.abc import Sequence

from agentmem_retriever.search.query import STOP_WORDS, Target
from agentmem_retriever.search.words import terms

_ROUTINE = frozenset(
    terms(
        """
        yes yeah yep no nope not ok okay sure fine good great nice perfect cool right thanks thank hi hello
        hey let lets go ahead on continue proceed carry resume start begin stop wait done finish keep next now
        try retry again still first last latest current new old other another one two three everything
        something anything thing rest more most well way out up down back off over here only maybe really
        want need think know look see sound seem work happen mean get give take put make made use
        write create add remove delete drop update change edit fix address apply implement improve clean
        cleanup refactor simplify rename move revert undo check verify confirm ensure review explain
        summarize summarise describe show list find read open run rerun execute test lint format build
        commit amend push pull merge rebase squash branch main master pr git diff message title
        description summary comment feedback suggestion finding issue problem error bug fail pass
        code file folder repo repository project plan step task option part point logical separate small
        short long brief quick super proper properly meaningful necessary state whole until end
        """
    )
)
# "How do I run the tests?" asks about the routine itself.
_ASKS_THE_WAY = re.compile(r"\W*(?:how (?:do|does|can|should|to)|where|which)\b", re.IGNORECASE)
_REQUESTS = re.compile(
    r"\W*(?:(?:can|could|would|should|shall) (?:you|we|i)|i(?:'d| would)? (?:want|like|need)"
    r"|please|tell|how|wh\w+)\b",
    re.IGNORECASE,
)
# "I am allergic to peanuts, what can I cook?"
_TELLS_FIRST = re.compile(r"(?:I|we|my|our)\b[^,?]{8,200},", re.IGNORECASE)
_ORDERS = {(term,) for term in _ROUTINE}
SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+")
_STATEMENT_TERMS, _STATEMENT_CHARS = 3, 600
_ACKNOWLEDGES = (
    "assistant done finished fixed ok okay sure noted got understood thanks welcome great good hello hi"
)
_EMPTY = frozenset(terms(" ".join([_ACKNOWLEDGES, *STOP_WORDS])))


def subject_of(question: str, sought: Sequence[Target]) -> list[Target]:
    """The question's own words that say what it is about."""
    own = [target for target in sought if target.essential]
    subject = [
        target
        for target in own
        if any(term not in _ROUTINE and not (term.isdigit() and len(term) < 3) for term in terms(target.word))
    ]
    return subject or (own if _ASKS_THE_WAY.match(question) else [])


def says_nothing(answer: str) -> bool:
    """As "Done." does."""
    return _EMPTY.issuperset(terms(answer[:500]))


def is_statement(prompt: str) -> bool:
    """Whether it tells something, as "Staging runs in Oslo" does, and is no request or pasted output."""
    for sentence in SENTENCE_END.split(prompt.removeprefix("user: ")) if prompt.count("\n") < 3 else ():
        words = terms(sentence)
        only_asks = sentence.endswith(("?", "？")) and not _TELLS_FIRST.match(sentence)
        is_request = only_asks or _REQUESTS.match(sentence) or words[:1] in _ORDERS
        if len(words) >= _STATEMENT_TERMS and not is_request and len(prompt) < _STATEMENT_CHARS:
            return True
    return False
