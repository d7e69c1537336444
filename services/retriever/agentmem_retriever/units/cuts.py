"""A tool's own notice that it left part of its output out. A view must pass that on, in any format."""

from itertools import islice

import re2

from agentmem_kv.text import shorten, valid

_UNITS = r"(?:char|token|byte|line|row|record|result|item|entr|match|file|hit|page)\w*"
_LEFT_OUT = r"(?:truncated|omitted|elided|clipped|cut off|cut short|not shown|hidden|skipped)"
_NUMBER = r"\d[\d,. ]*k?"
_SAYS_SO = (
    rf"(?:truncated|clipped|elided|cut off)\b|{_NUMBER} ?(?:\w+ )?{_UNITS} (?:\w+ )?{_LEFT_OUT}"
    rf"|{_LEFT_OUT} {_NUMBER}(?:of {_NUMBER})? ?{_UNITS}|{_NUMBER} ?{_UNITS} remaining[\])]"
    rf"|{_NUMBER} ?(?:more|additional|further) (?:\w+ )?{_UNITS}"
    rf"|more {_UNITS} (?:are )?(?:available|remain|follow)"
    rf"|(?:showing|displaying|returned|first|last|top) (?:\w+ ){{0,3}}{_NUMBER}.{{0,20}}\bof \w* ?\d"
    rf"|{_NUMBER} ?of {_NUMBER} ?{_UNITS} (?:shown|displayed|returned)"
    r"|(?:limited to|capped at) (?:\w+ ){0,2}\d|(?:output|row|result|size) limit"
    r"|(?:output|results?|response|content) (?:\w+ )?too (?:large|long)"
)
# A notice is a short line of its own that opens like a remark, or a counted gap inside a line.
_OPENS_A_REMARK = r"[\[(<*#-]|\.\.\.|…|\d[\d,]* |(?:and|output|results?|response|warning|note|showing|only)\b"
_NOTICE = re2.compile(
    rf"(?im)^[ \t]*(?:(?:{_OPENS_A_REMARK})[^\n]{{0,80}}?)?(?:{_SAYS_SO})[^\n]{{0,160}}$"
    rf"|(?:\.\.\.|…) ?[\[(]?{_NUMBER} ?{_UNITS} {_LEFT_OUT}[\])]? ?(?:\.\.\.|…)?|\.\.\. ?[\[(]truncated[\])]"
    r"|<elided_chars>\s*\d+[^<]{0,40}"
)
# A log's own event, a list's item or a row may speak of something else that was cut.
_IS_CONTENT = re2.compile(
    r"^\w+ ?(?:=|: (?i:false|no|0)\b)|"
    r"""\d\d:\d\d:\d\d|^\s*(?:[-*#] |\[?[{"'])|[,;\t|][^,;\t|]*[,;\t|][^ \d]"""
)
_LOOKED_AT = 200


def find_notices(text: str) -> list[str]:
    """The first notice and the last one."""
    found = (match[0].strip() for match in islice(_NOTICE.finditer(valid(text)), _LOOKED_AT))
    notices = [shorten(" ".join(notice.split()), 160) for notice in found if not _IS_CONTENT.search(notice)]
    return list(dict.fromkeys(notices[:1] + notices[-1:]))
