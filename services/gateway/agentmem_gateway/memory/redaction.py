"""Keeping credentials and private spans out of memories. Every pattern runs in linear time."""

import re

REDACTED = "[redacted]"
_PRIVATE_TAG = re.compile(r"<(/?)private>", re.IGNORECASE)
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,50}-----|\Z)", re.DOTALL
)
_TOKENS = re.compile(
    r"(?<![\w-])(?:"
    r"(?:sk|rk)[-_][\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_\w{20,}|npm_\w{30,}"
    r"|pypi-[\w-]{30,}|xox[abeprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}"
    r"|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"
    r")",
    re.ASCII,
)
_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret(?:[_ -]?key)?|(?:api|access|private|account|signing)[_ -]?key|token"
    r"|credentials?)"
)
_QUOTED = r"""\\"[^"\n]{1,500}?\\"|"(?:[^"\\\n]|\\.){1,500}"|'[^'\n]{1,500}'"""
_BARE = r"""[^\s"'\\,;&=(){}\[\]][^\s"'\\,;&]{3,}"""
# The first group stays.
_LABELLED = [
    re.compile(each, re.IGNORECASE)
    for each in (
        r"""(authorization\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?(?:(?:bearer|basic|token) )?)[\w.~+/=-]{6,}""",
        r"(\bbearer )(?=[a-z]{0,99}[\d_.-])[\w.~+/=-]{12,}",
        r"(://[^\s:/@]{0,100}:)[^\s/]{1,200}(?=@)",
        r"(\b(?:set-)?cookie: )[^\s=]{1,100}=[^\n]+",
        rf"""({_NAME}\\?["']?[ \t]{{0,3}}(?:=>|[:=])[ \t]{{0,3}})(?:{_QUOTED}|{_BARE})""",
        rf"(--[\w-]{{0,30}}{_NAME} )(?:{_QUOTED}|[^\s\[-]\S{{3,}})",
        # In prose, only what does not read as an ordinary word.
        rf"(\b{_NAME} (?:is|was) )(?:{_QUOTED}|(?=[a-z-]{{0,99}}[\d_!@#$%^&*+=])[^\s\[]\S{{3,}})",
    )
]


def redacted(text: str) -> str:
    text = _TOKENS.sub(REDACTED, _KEY_BLOCK.sub(REDACTED, _without_private(text)))
    for pattern in _LABELLED:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def _without_private(text: str) -> str:
    """Spans may nest. One that is never closed runs to the end."""
    kept, depth, start = [], 0, 0
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            kept += [] if depth else [text[start : tag.start()]]
            depth += 1
        elif depth:
            depth, start = depth - 1, tag.end()
    return "".join(kept) + ("" if depth else text[start:])
