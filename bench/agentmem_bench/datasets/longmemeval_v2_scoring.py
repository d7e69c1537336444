"""LongMemEval-V2's deterministic evaluators."""

import re
from collections.abc import Callable
from functools import partial

from agentmem_kv.errors import AgentMemError

_JUDGED = ("llm_abstention_checker", "llm_gotchas_checker")
_FILLER = re.compile(r"\b(AND|FINAL|ANSWERS?|CHOICES?|LETTERS?|OPTIONS?)\b")
_BOX = "\\boxed{"
Options = dict[str, str]


def evaluator(spec: str, gold: str) -> Callable[[str], float] | None:
    """From `name|key=value|…`. None for a question that needs a judge."""
    name, *pairs = (each.strip() for each in spec.split("|"))
    if name in _JUDGED:
        return None
    if name not in _EVALUATORS:
        raise AgentMemError(f"LongMemEval-V2 names an unknown evaluator, {name}")
    options = {key.strip(): value.strip() for key, _, value in (each.partition("=") for each in pairs)}

    def score(reply: str) -> float:
        answer = prediction(reply)
        return float(answer.upper() != "UNKNOWN" and _EVALUATORS[name](answer, gold, options))

    return score


def prediction(reply: str) -> str:
    """The last balanced box, or else the whole reply."""
    end = len(reply)
    while (end := reply.rfind(_BOX, 0, end)) >= 0:
        depth, start = 1, end + len(_BOX)
        for at in range(start, len(reply)):
            if not (depth := depth + (reply[at] == "{") - (reply[at] == "}")):
                return reply[start:at].strip()
    return reply.strip()


def _is_on(options: Options, flag: str) -> bool:
    return options.get(flag, "true").lower() not in ("false", "0", "no")


def _normal(text: str, options: Options) -> str:
    text = text.lower() if _is_on(options, "lower") else text
    text = re.sub(r"[-_,;]" if _is_on(options, "normalize_hyphen") else r"[,;]", " ", text)
    return " ".join((re.sub(r"[^\w\s]", "", text) if _is_on(options, "strip_punct") else text).split())


def _phrases(answer: str, gold: str, options: Options, *, ordered: bool) -> bool:
    separators = options.get("separators", ",;")
    parts = re.split(f"[{re.escape(separators)}]", gold) if separators else [gold]
    phrases, text, start = (
        [each for part in parts if (each := _normal(part, options))],
        _normal(answer, options),
        0,
    )
    if _is_on(options, "require_non_empty") and not (text and phrases):
        return False
    for phrase in phrases:
        if not (found := re.compile(rf"(?<!\w){re.escape(phrase)}(?!\w)").search(text, start)):
            return False
        start = found.end() if ordered else 0
    return True


def _choice(answer: str, gold: str, options: Options) -> bool:
    bare = re.sub(r"\b(choice|option)\b", "", answer, flags=re.IGNORECASE)
    letter = bare.translate(str.maketrans("", "", options.get("strip_chars", "."))).strip().upper()
    return letter == gold.strip().upper() and bool(letter or not _is_on(options, "require_non_empty"))


def _choices(answer: str, gold: str, options: Options) -> bool:
    given, wanted = ({*re.findall("[A-Z]", _FILLER.sub("", each.upper()))} for each in (answer, gold))
    return given == wanted and bool(given or not _is_on(options, "require_non_empty"))


_EVALUATORS: dict[str, Callable[[str, str, Options], bool]] = {
    "norm_phrase_set_match": partial(_phrases, ordered=False),
    "norm_phrase_set_match_ordered": partial(_phrases, ordered=True),
    "mc_choice_match": _choice,
    "mc_choice_set_match": _choices,
}
