"""Keeping credentials and private spans out of memories. Every pattern runs in linear time."""

import re

REDACTED = "[redacted]"
_PRIVATE_TAG = re.compile(r"<(/?)private>", re.IGNORECASE)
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
# What holds a template's token, or a variable's name, holds no secret.
_QUOTED = r"""(?![\\"'`]{1,2}[<$\[{])(?:\\"[^"\n]++"|"(?:[^"\\\n]|\\.)++"|'[^'\n]++'|`[^`\n]++`)"""
# Code is told by its literals, types, calls and attributes.
_CODE = r"(?:(?:none|null|nil|true|false|str|string|bytes|int|bool)\b|[a-z_.]{1,99}[(\[]|self\.)"
_BARE = (
    rf"""(?!{_CODE})[^\s"'`\\,;&=*$<(){{}}\[\]](?:[^\s"'\\,;&)}}]|[,;&](?=[^\s"'=]{{1,99}}+(?!=))){{3,}}"""
)
# The first group stays.
_LABELLED = [
    re.compile(each, re.IGNORECASE)
    for each in (
        r"""(authorization\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?(?:(?:bearer|basic|token) )?)"""
        r"(?!bearer |basic )[\w.~+/=-]{6,}",
        r"(\bbearer )(?=[a-z]{0,99}[\d_.-])[\w.~+/=-]{12,}",
        r"(://[^\s:/@]{0,100}:)[^\s/]{1,200}(?=@)",
        r"(\bcurl\b[^\n]{0,300}? (?:-u|--user) ['\"]?[^\s:]{1,100}:)[^\s'\"]+",
        r"(\b(?:set-)?cookie: )[^\s=]{1,100}=[^\n]+",
        rf"(<\w{{0,30}}{_NAME}>)[^<\n]{{1,5000}}(?=</)",
        rf"""({_NAME}\\?["']?,?\s{{1,40}}\\?["']?value\\?["']?: ?)(?:{_QUOTED}|{_BARE})""",
        rf"""({_NAME}[\\"'*`]{{0,3}}[ \t]{{0,40}}(?:=>|[:=])\*{{0,2}}[ \t]{{0,40}})(?:{_QUOTED}|{_BARE})""",
        rf"(--[\w-]{{0,30}}{_NAME} )(?:{_QUOTED}|[^\s\[-]\S{{3,}})",
        # In prose, only what does not read as an ordinary word.
        rf"(\b{_NAME} (?:is|was) )(?:{_QUOTED}|(?=[a-z-]{{0,99}}[\d_!@#$%^&*+=])[^\s\[]\S{{3,}})",
    )
]


def redacted(text: str) -> str:
    text = _TOKENS.sub(REDACTED, without_spans(text))
    for pattern in _LABELLED:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def without_spans(text: str, *, to_the_end: bool = True) -> str:
    """Private spans may nest. One that is never closed runs to the end, or else is only a stray tag."""
    kept, opened, start = [], list[int](), 0
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            opened.append(tag.start())
        elif len(opened) == 1:
            kept.append(text[start : opened.pop()])
            start = tag.end()
        elif opened:
            opened.pop()
    rest = text[start:]
    if opened and (to_the_end or "</private>" in text[opened[0] :].lower()):
        rest = text[start : opened[0]]
    elif opened:  # Apple's logs write one where they leave a value out.
        rest = _PRIVATE_TAG.sub(REDACTED, rest)
    return _KEY_BLOCK.sub(REDACTED, "".join(kept) + rest)
