"""Keeping credentials and private spans out of memories. Every pattern runs in linear time."""

import re
from collections.abc import Iterable, Sequence

REDACTED = "[redacted]"
# It also matches the tag as JSON escapes it.
_PRIVATE_TAG = re.compile(r"(?:<|\\u003c)(\\?/)?private(?:>|\\u003e)", re.IGNORECASE)
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,50}-----|\Z)", re.DOTALL
)
# After a line feed that JSON has escaped, a word starts behind an "n".
_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_TOKENS = re.compile(
    rf"{_START}(?:"
    r"(?:sk|rk)[-_](?=[a-z_-]{0,99}[A-Z\d])[\w-]{20,}|(?:gh[pousr]|hf|npm)_[A-Za-z\d]{30,}|github_pat_\w{20,}"
    r"|glpat-[\w-]{16,}|pypi-[\w-]{50,}|xox[abeprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}"
    r"|ya29\.[\w.-]{20,}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"
    r")",
    re.ASCII,
)
_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_-]pass|(?-i:\b[Pp]wd|_PWD|[A-Z]_KEY)|secret(?:[_ -]?key(?:_base)?)?"
    r"|(?:api|access|private|account|signing|encryption)[_ -]?key|token|credentials?)"
)
_PASSWORD = r"(?:pass(?:word|wd|phrase)|(?:api|access|secret)[_ -]?key)"
# A template's token, or a variable's name, is no secret.
_PLACEHOLDER = (
    r"(?:<[^<>\s]{1,60}>|\[\w{1,30}\]|\$?\{\{?[\w.: -]{1,60}\}\}?|\$\([^()]{1,99}\)"
    r"|(?-i:\$[A-Z_][A-Z_\d]{0,60})|\*{3,99})"
)
_QUOTED = (
    rf"""(?![\\"'`]{{1,2}}{_PLACEHOLDER}[\\"'`])(?:\\"[^"\n]++"|"(?:[^"\\\n]|\\.)++"|'[^'\n]++'|`[^`\n]++`)"""
)
_END = r"""(?=[,;.)}\]]{0,9}(?:[\s"'`\\]|$))"""
# A value is code, and no secret, if it is a literal, a type, a call or an attribute.
_CODE = (
    rf"(?:(?:none|null|nil|true|false|str|string|bytes|int|bool){_END}|self\.|= "
    rf"""|[a-z_][\w.]{{2,99}}[(\[](?:[\w.]{{0,99}}[)\],]){{0,9}}{_END})"""
)
# The next setting of a query or connection string. Its name must be a word: passwords hold ; and & too.
_NEXT_SETTING = r"(?=[;&](?-i:[A-Za-z][a-z_]{3})\w{0,30}=)"
_BARE = rf"""(?!{_CODE}|{_PLACEHOLDER}{_END})[^\s"'`\\]{{4,}}?(?:{_END}|{_NEXT_SETTING})"""
# In prose, a value counts as a secret only if it does not read as an ordinary word.
_UNUSUAL = rf"(?:{_QUOTED}|(?=[a-z-]{{0,99}}[\d_!@#$%^&*+=])(?!{_PLACEHOLDER}{_END})\S{{4,}})"
# A date, a version, or a name such as us-east-1.
_JOINED = r"(?-i:[a-z\d]{1,30}(?:[-/:.][a-z\d]{1,30}){1,9})[,.;]?(?!\S)"
# A pattern is tried only if the text holds one of its words. Its first group is the label, which stays.
_LABELLED = [
    (words, re.compile(pattern, re.IGNORECASE))
    for labels in [("pass", "pwd", "key", "secret", "token", "credential")]
    for words, pattern in (
        (
            ["authorization"],
            r"""(authorization\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?(?:(?:bearer|basic|token) )?)"""
            r"(?!bearer |basic )[\w.~+/=-]{6,}",
        ),
        (["bearer"], r"(\bbearer )(?=[a-z]{0,99}[\d_.-])[\w.~+/=-]{12,}"),
        (["://"], r"(://[^\s:/@]{0,100}:)[^\s/]{1,200}(?=@)"),
        (["curl"], r"(\bcurl\b[^\n]{0,300}? (?:-u|--user) ['\"]?[^\s:]{1,100}:)[^\s'\"]+"),
        (["cookie"], r"(\b(?:set-)?cookie: )[^\s=]{1,100}=[^\n]+"),
        (labels, rf"(<\w{{0,30}}{_NAME}>)[^<\n]{{1,5000}}(?=</)"),
        (labels, rf"""({_NAME}\\?["']?,?\s{{1,40}}\\?["']?value\\?["']?: ?)(?:{_QUOTED}|{_BARE})"""),
        (
            labels,
            rf"""({_NAME}[\\"'*`]{{0,3}}[ \t]{{0,40}}(?:=>(?=[ "'])|[:=])(?:\*{{1,2}}(?= ))?[ \t]{{0,40}})"""
            rf"(?:{_QUOTED}|{_BARE})",
        ),
        (labels, rf"((?<![\w-])--[\w-]{{0,30}}{_NAME} )(?:{_QUOTED}|[^\s\[-]\S{{3,}})"),
        (labels, rf"(\b{_NAME} (?:is|was):? ){_UNUSUAL}"),
        (
            labels,
            rf"(\b{_PASSWORD}(?:(?: (?:for|of|on)(?: [\w.@'-]{{1,40}}){{1,5}}?)?"
            rf"(?: (?:is|was):? |:(?: [|>])?\s{{1,20}}| to (?!{_JOINED}))| (?!{_JOINED}))){_UNUSUAL}",
        ),
    )
]
_UNUSUAL_WORD = re.compile(r"[^\s\"'`]{6,200}")
_MAX_WORDS = 2000
_PLACES = 3
_LABEL_CHARS = 200


def redacted(text: str) -> str:
    text = _TOKENS.sub(REDACTED, without_spans(text))
    lowered = text.lower()
    for words, pattern in _LABELLED:
        if any(word in lowered for word in words):
            text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def repeated_secrets(texts: Iterable[str], source: str) -> list[str]:
    """The words of these texts that are labelled as secrets in the source."""

    def is_secret(word: str) -> bool:
        at = -1
        for _ in range(_PLACES):
            if (at := source.find(word, at + 1)) < 0:
                break
            if word not in redacted(source[max(0, at - _LABEL_CHARS) : at + len(word) + _LABEL_CHARS]):
                return True
        return False

    words = dict.fromkeys(word.strip("*.,;:()[]{}") for text in texts for word in _UNUSUAL_WORD.findall(text))
    unusual = [word for word in words if len(word) > 5 and not (word.isalpha() and word[1:].islower())]
    return list(filter(is_secret, unusual[:_MAX_WORDS]))


def without_spans(text: str, *, to_the_end: bool = True) -> str:
    """Spans may nest. With `to_the_end`, an unclosed span runs to the end. Without, its tag is ignored."""
    kept = _pieces(text, _spans(text, to_the_end))[::2]
    # Apple's logs write a tag where they leave a value out.
    return _KEY_BLOCK.sub(
        REDACTED, _PRIVATE_TAG.sub(lambda tag: tag[0] if tag[1] else REDACTED, "".join(kept))
    )


def private_spans(text: str, *, to_the_end: bool = True) -> list[str]:
    return [_PRIVATE_TAG.sub(" ", span) for span in _pieces(text, _spans(text, to_the_end))[1::2]]


def _spans(text: str, to_the_end: bool) -> list[int]:
    """The start and the end of each private span, in one list."""
    edges, opened, closed_at = list[int](), list[int](), -1
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            opened.append(tag.start())
        elif opened:
            start, closed_at = opened.pop(), tag.end()
            edges += [] if opened else [start, closed_at]
    return [*edges, opened[0], len(text)] if opened and (to_the_end or closed_at > opened[0]) else edges


def _pieces(text: str, edges: Sequence[int]) -> list[str]:
    return [text[start:end] for start, end in zip([0, *edges], [*edges, len(text)], strict=True)]
