"""Finding failures in a program's output: the line that reports each, and the lines that explain it.

No runner or compiler is known by name. These are the marks that they have in common.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agentmem_retriever.units.document import FAILURE, TOOL_WORDS, Document, Source

SEVERE = re.compile(
    r"(?<![\w/-])(?:ERROR|FATAL|CRITICAL|SEVERE|PANIC|FAIL(?:ED|URE)?|Traceback|[Ee]rror|[Ff]atal|panic"
    r"|[Ff]ail(?:ed|ure)|[A-Z][A-Za-z]{1,60}(?:Error|Exception))(?![\w=/-])|^E[ #]"
)
# A line that lacks all of these reports no failure. Most lines are passed over by this test alone.
_SUSPECT = re.compile(
    r"rror|RROR|ail|AIL|xception|anic|atal|ATAL|[●✕✗×✘✖]|not ok|\d\) |___|^E|ERR|CRIT|SEVERE"
    r"|Traceback|\" 5\d\d |Caused by|undefined|fault|Abort|Killed|denied|not found|No such|:\d+:\d+: |\*\*\*"
)
_REPORTS = re.compile(
    r"^\s*(?:[●✕✗×✘✖] |not ok\b|\d{1,3}\) \S|_{3,} \S.* _{3,}$|npm ERR!|make\S*: \*\*\*)|\bpanicked at\b"
    r"|^\S+\.\w+:\d+:\d+: (?!warning|note|info|help)|undefined reference|Segmentation fault|^Killed|^Aborted"
    r"|[Pp]ermission denied|command not found|No such file or directory|^Caused by"
    r"""|^\s*[1-9]\d* failing|HTTP/[\d.]+" 5\d\d """
)
_FINE = re.compile(
    r"^\s*(?:PASS|ok\b|[✓✔√]|--- (?:PASS|SKIP)|=== (?:RUN|CONT|PAUSE)|\[ *(?:OK|RUN) *\]"
    r"|Passed\b|Compiling\b)|\b(?:PASSED|SKIPPED|XFAIL)\b|\.\.\. ?(?:ok|ignored|skipped.*)$"
    r"|^.{0,50}\b(?:INFO|DEBUG|TRACE|NOTICE)\b"
)
_DETAIL = re.compile(
    r"\b(?:expect|receiv|actual|got\b|want|but was|which is|left:|right:|caused by|required:|found:|message:)"
    r"|assert|^\s*(?:[-+>❯] |[\^~]|\d* *[|│] )|-->",
    re.IGNORECASE,
)
_QUOTES_A_VALUE = re.compile(
    r"\s*(?:[-+>E] |FAILED |(?i:expected|received|actual|left|right|got|want)\b|[\w.]*(?:Error|Exception)\b"
    r"|\S+\.\w+:\d+: )"
)
_QUOTED_CODE = re.compile(r"\s+(?:raise|except|throw|catch|with|def|class|return|if|#|//)[ (]")
_OWN_PLACE = re.compile(r"\S+\.\w+:\d+: ?(?:\w+|in \S+)?$")
_EXCEPTION = re.compile(r"[\w.$]+(?:Error|Exception)\b")
_PLACE = re.compile(r"\w\.[A-Za-z]{1,6}(?::\d+|\(\d+|\", line \d+|:line \d+| on line \d+)")
_LIBRARY = re.compile(
    r"node_modules|-packages/|node:internal|/rustc/|java\.base/|org\.junit|/gems/|/lib/python\d"
)
# A count of outcomes, or a runner's own word for the outcome.
_TALLY = re.compile(
    r"""^[^,\t|"']{0,40}?\b\d+ (?:\w+ )?(?:failed|failing|failures?|errors?|passed|passing|problems?"""
    r"|examples?,)(?!\w)|\b(?:Failures|Failed): +\d|^(?:FAIL(?:ED)?|PASS|OK)(?:$|\t| \()|^ok +\t"
    r"|\bBUILD (?:FAIL|SUCC)|^\[ +(?:PASSED|FAILED) +\] \d"
    r"|^(?:#|ℹ) (?:fail|pass) \d|^Ran \d+ tests?|^make\S*: \*\*\*|^npm (?:ERR!|error)"
    r"|^error: (?:could not|aborting)|\bexit (?:code|status):? \d|^Exit code"
)
_DIAGNOSTIC = re.compile(r"\S+\.\w+(?::\d+:\d+: |:\d+: (?:error|warning)|\(\d+,\d+\): )")
# What a CI service puts before every line.
_CI_STAMP = re.compile(r"\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]? ")
_LEVEL = re.compile(r"(?<!\[)\b(?:INFO|DEBUG)\b|level=|\[info\]")
_NUMBER = re.compile(r"\d+")
_LINE_CHARS = 300
_ENDING_LINES = 40
_MAX_FAILURES = 60
_FOLLOWING_LINES = 40
_SECTION_LINES = 400
_PRECEDING_LINES = 4
_FIRST_LINES = 4
_MAX_DETAILS = 12
# How often a failure may recur with other numbers, as a test with parameters does, before it is passed over.
_ALIKE_IN_A_RUN = 10


@dataclass
class _Failure:
    """Indexes of lines."""

    report: int
    details: list[int] = field(default_factory=list)


def is_run(source: Source) -> bool:
    """Whether this is what a test runner, a compiler or a linter printed."""
    ending = [_bare(line) for line in source.sample[-_ENDING_LINES:]]
    if (
        source.share(
            lambda line: line.rstrip().endswith((".", "?", "!", "。")) and not _DIAGNOSTIC.match(line)
        )
        > 0.6
    ):
        return False
    return (
        any(len(line) < 150 and _TALLY.search(line) for line in ending)
        or source.share(lambda line: _DIAGNOSTIC.match(_bare(line))) > 0.1
    )


def mark_verdict(document: Document, lines: Sequence[str], *, run: bool) -> None:
    """Marks the first and last lines, the tallies and the failures, so that every view shows them."""
    worth: dict[int, float] = {}
    explained = 0
    for number, failure in enumerate(_failures(lines, _ALIKE_IN_A_RUN if run else 1)):
        # The first few failures come with their details. Then come the other reports, and their details.
        explained += bool(failure.details)
        with_details = FAILURE - 2 * (explained - 1)
        worth[failure.report] = max(with_details + 1 if failure.details else 0, FAILURE / 2 - number / 20)
        for at in failure.details:
            worth[at] = max(worth.get(at, 0), with_details - abs(at - failure.report) / 40, 1)
    ending = [at for at in range(max(len(lines) - 4 * _ENDING_LINES, 0), len(lines)) if lines[at].strip()]
    tallies = [
        at for at in ending if run and _TALLY.search(_bare(lines[at])) and not lines[at].startswith("ok")
    ]
    worth |= dict.fromkeys([*tallies[-4:], *ending[-2:]], TOOL_WORDS)
    numbered = [unit for unit in document.units if unit.line and not unit.place]
    starts = [unit.line - 1 for unit in numbered]
    for at, value in worth.items():
        unit = numbered[max(bisect_right(starts, at) - 1, 0)]
        unit.must_show = max(unit.must_show, value)
    for unit in (*numbered[:1], *document.units[-1:]):
        unit.must_show = TOOL_WORDS


def telling_lines(lines: Sequence[str]) -> list[str]:
    """Of one failure's message and trace, the lines that say what went wrong and where."""
    filled = [(at, line) for at, line in enumerate(map(_bare, lines)) if line and not _is_fine(line)]
    if any(line.startswith("E ") for _, line in filled):
        marked = (line for _, line in filled if line.startswith(("E ", ">")) or _OWN_PLACE.match(line))
        return [" ".join(line.split()) for line in marked]
    own = [line for at, line in filled if not _is_library_frame(lines, at)]
    places = [line for line in own if _PLACE.search(line)]
    telling = [line for line in own if _DETAIL.search(line) or _EXCEPTION.match(line)]
    return [
        line.strip()
        for line in dict.fromkeys([*own[:2], *telling[:_FIRST_LINES], *places[:1], *telling[-1:]])
    ]


def _failures(lines: Sequence[str], max_alike: int) -> Iterator[_Failure]:
    alike, found, done = Counter[str](), 0, 0
    for at, line in enumerate(lines):
        if at < done or not _SUSPECT.search(line, 0, _LINE_CHARS) or not _reports(line := _bare(line)):
            continue
        alike[pattern := _NUMBER.sub("#", line)] += 1
        if alike[pattern] > max_alike:
            continue
        following, end = _following(lines, at)
        yield _Failure(at, [*_preceding(lines, at, done), *following])
        done, found = end, found + 1
        if found == _MAX_FAILURES:
            return


def _reports(line: str) -> bool:
    is_severe = SEVERE.search(line) and not _QUOTED_CODE.match(line)
    return bool(is_severe or _REPORTS.search(line)) and not _is_fine(line)


def _is_fine(line: str) -> bool:
    """Whether it tells of something that went well. A value that a failure quotes may read like that too."""
    return bool(_FINE.search(line)) and not _QUOTES_A_VALUE.match(line)


def _following(lines: Sequence[str], report: int) -> tuple[list[int], int]:
    """The details after a report, and where the last of them ends."""
    block = list(_block(lines, report))
    if any(line.startswith("E ") for _, line in block):
        # The runner quotes source code, and marks the lines that matter.
        details = [at for at, line in block if line.startswith(("E ", ">")) or _OWN_PLACE.match(line)]
    else:
        block = [(at, line) for at, line in block if not _is_library_frame(lines, at)]
        places = [at for at, line in block if _PLACE.search(line)]
        first = [at for at, line in block[:_FIRST_LINES] if line[0].isspace()]
        telling = [at for at, line in block if _DETAIL.search(line) or _reports(line)]
        details = sorted({*places[:1], *first, *telling})
    return details[: _MAX_DETAILS - 3] + details[_MAX_DETAILS - 3 :][-3:], max(details, default=report) + 1


def _block(lines: Sequence[str], report: int) -> Iterator[tuple[int, str]]:
    """The filled lines that belong to a report. They end where the program turns to something else."""
    has_exception, is_first = bool(_EXCEPTION.match(_bare(lines[report]))), True
    length = _SECTION_LINES if lines[report].lstrip().startswith("___") else _FOLLOWING_LINES
    at = report + 1
    while at < min(report + length, len(lines)):
        line, at = _bare(lines[at]), at + 1
        if not line or line.startswith("Traceback"):
            continue
        if _is_library_frame(lines, at - 1):
            length = min(length + 1, _SECTION_LINES)
        is_inside = (
            line[0].isspace() or line.startswith(("E ", ">")) or (not is_first and _OWN_PLACE.match(line))
        )
        is_next = (_DIAGNOSTIC.match(line) and "note:" not in line) or (
            _reports(line) and (not is_inside or (_REPORTS.match(line) and not is_first))
        )
        if _EXCEPTION.match(line) and not has_exception:
            has_exception = True
        elif _is_fine(line) or (line[0].isdigit() and not _DETAIL.search(line)) or is_next:
            return
        is_first = False
        yield at - 1, line


def _is_library_frame(lines: Sequence[str], at: int) -> bool:
    """Python prints a frame's source on the line after its place."""
    line, before = _bare(lines[at]), _bare(lines[at - 1])
    is_source = line.startswith("    ") and before.startswith('  File "')
    return bool(_LIBRARY.search(before if is_source else line)) and line[:1].isspace()


def _preceding(lines: Sequence[str], report: int, earliest: int) -> list[int]:
    """Some programs print the place and the values first, and the word "FAIL" or the exception last."""
    details = []
    for at in range(report - 1, max(report - 1 - _PRECEDING_LINES, earliest - 1), -1):
        if _is_fine(line := _bare(lines[at])):
            break
        is_heading = line[:1].strip() and _bare(lines[report])[:1].isspace()
        if _PLACE.search(line) or _DETAIL.search(line) or is_heading:
            details.append(at)
        if is_heading:
            break
    return details


def without_ci_stamps(source: Source) -> list[str] | None:
    """The lines without the time that a CI service put before each. None if the program wrote the times."""
    if source.share(_CI_STAMP.match) < 0.9 or source.share(_LEVEL.search) > 0.5:
        return None
    return [line[stamp.end() :] if (stamp := _CI_STAMP.match(line)) else line for line in source.lines]


def _bare(line: str) -> str:
    stamp = _CI_STAMP.match(line)
    return line[stamp.end() if stamp else 0 : _LINE_CHARS].rstrip()
