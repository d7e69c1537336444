"""How references and omissions are spelled in a prompt."""

import re

SCHEME = "mem://"
MIN_DIGITS = 12
DIGITS = re.compile(rf"[0-9a-fA-F]{{{MIN_DIGITS},64}}")
# Groups: the digits, and the fragment if there is one.
WHOLE_REFERENCE = re.compile(rf"{SCHEME}({DIGITS.pattern})(?:#(.*))?", re.DOTALL)
ANY_REFERENCE = re.compile(rf"{SCHEME}({DIGITS.pattern})(?![0-9a-fA-F])")

# U+22EF, unlike the ordinary ellipsis, hardly occurs in real text. That lets the gateway catch a
# model that is about to write an excerpt over the file that it came from.
GAP = "[⋯]"
OMISSION_MARKER = re.compile(r"\[⋯(?:\]| [^\]\n]{1,200}\])")


def omission(what: str) -> str:
    return f"[⋯ {what}]"
