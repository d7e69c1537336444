"""Unified diffs, with any commit messages between them."""

import re
from dataclasses import dataclass
from itertools import groupby

from agentmem_retriever.tables.table import Column, Table
from agentmem_retriever.units.document import NONE, Document, Layout, Source, Unit
from agentmem_retriever.units.splitting import add_block, add_line
from agentmem_retriever.wording import counted, listed

_LAYOUT = Layout(number_every_line=False, neighbour_share=0.3, thrift=0.3, overview_share=1.0)
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_GIT_NAME = re.compile(r'diff --git .* "?b/(.*?)"?$')
_NOISE = ("index ", "--- ", "+++ ", "\\ No newline")
_PIECE_CHARS = 220


@dataclass
class _File:
    name: str
    added: int = 0
    removed: int = 0


def read(source: Source) -> Document | None:
    if not any(map(_HUNK.match, source.lines[:2000])) or source.share(lambda line: line[0] in "+- @") < 0.5:
        return None
    document, lines = Document("", _LAYOUT, material="a diff"), source.lines
    files: dict[str, _File] = {}
    name = ""
    at, heading, commit, opened_by_git = 0, NONE, NONE, False
    while at < len(lines):
        line = lines[at]
        if hunk := _HUNK.match(line):
            end = _hunk_end(lines, at + 1, int(hunk[1] or 1), int(hunk[2] or 1))
            _add_hunk(document, lines, at, end, heading, files.setdefault(name, _File(name)))
            at, opened_by_git = end, False
            continue
        named = _GIT_NAME.match(line.rstrip())
        if named or (line.startswith("+++ ") and not opened_by_git):
            name = named[1] if named else line[4:].split("\t")[0].rstrip().removeprefix("b/")
            files.setdefault(name, _File(name))
            heading, opened_by_git = document.add(Unit(f"file {name}"[:400], commit, at + 1)), bool(named)
        elif line.startswith("commit "):
            heading = commit = add_line(document, line, at + 1)
        elif line.startswith("    ") and commit != NONE and document.units[commit].companion == NONE:
            document.units[commit].companion = add_line(document, line, at + 1, heading, 0.5)  # Its subject.
        elif line.strip() and not line.startswith(_NOISE):
            add_line(document, line, at + 1, heading, 0.5)
        at += 1
    added, removed = sum(each.added for each in files.values()), sum(each.removed for each in files.values())
    document.shape = f"diff of {counted(len(files), 'file')}, +{added} -{removed} lines"
    largest = sorted(files.values(), key=lambda each: -each.added - each.removed)
    document.summary = [
        listed("Most changed", [f"{each.name} +{each.added} -{each.removed}" for each in largest], 300)
    ]
    columns = [
        Column("file", [each.name for each in files.values()]),
        Column("added", [each.added for each in files.values()], numeric=True),
        Column("removed", [each.removed for each in files.values()], numeric=True),
    ]
    document.tables = lambda: [Table("files", columns)]
    return document


def _hunk_end(lines: list[str], at: int, old: int, new: int) -> int:
    while at < len(lines) and (old > 0 or new > 0) and lines[at][:1] in ("+", "-", " ", "", "\\"):
        old -= lines[at][:1] in ("-", " ", "")
        new -= lines[at][:1] in ("+", " ", "")
        at += 1
    return at


def _add_hunk(document: Document, lines: list[str], start: int, end: int, parent: int, file: _File) -> None:
    heading, at = add_line(document, lines[start], start + 1, parent), start + 1
    # What was removed stays with what replaced it.
    for changed, run in groupby(lines[at:end], key=lambda line: line[:1] in ("+", "-")):
        block = list(run)
        add_block(document, block, at + 1, heading, max_chars=_PIECE_CHARS, prior=0.0 if changed else -1.0)
        file.added += sum(line.startswith("+") for line in block)
        file.removed += sum(line.startswith("-") for line in block)
        at += len(block)
