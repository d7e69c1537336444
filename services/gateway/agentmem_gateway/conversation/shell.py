"""Splitting a shell command into its programs. Nothing is run, and what cannot be read is left out."""

import re
import shlex
from dataclasses import dataclass, field
from posixpath import basename

_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? *['"]?(\w+)['"]?""")
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
_LAUNCHERS = {"sudo", "env", "time", "command", "exec", "then", "do", "xargs"}
_SHELLS = {"bash", "sh", "zsh"}
_PUNCTUATION = "();<>|&\n"
_MAX_CHARS = 4000
_MAX_LINES = 5000


@dataclass
class Program:
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    # The file that its standard output goes to.
    output: str = ""

    @property
    def operands(self) -> list[str]:
        return [word for word in self.arguments if not word.startswith(("-", "+")) and not word.isdigit()]


def pipelines(command: str) -> list[list[Program]]:
    """For `cd src && cat a.py | head`, this gives [[cd], [cat, head]]."""
    found: list[list[Program]] = [[Program()]]
    words = iter(_words(command))
    for word in words:
        program = found[-1][-1]
        if word in ("|", "|&"):
            found[-1].append(Program())
        elif word.strip(_PUNCTUATION) or not word:
            if program.name:
                program.arguments.append(word)
            elif word not in _LAUNCHERS and not _ASSIGNMENT.fullmatch(word):
                program.name = basename(word)
        elif ">" in word:
            target, stream = next(words, ""), program.arguments[-1:]
            if stream == ["2"]:
                program.arguments.pop()
            elif not word.endswith("&"):
                program.output = target
        elif word != "<":
            found.append([Program()])
    return [inner for pipeline in found if pipeline[0].name for inner in _opened(pipeline)]


def _words(command: str) -> list[str]:
    kept, closing = [], ""
    for line in command.split("\n", _MAX_LINES)[:_MAX_LINES]:
        if closing:  # The text of a here-document is no command.
            closing = "" if line.strip() == closing else closing
        elif not line.lstrip().startswith("#"):
            closing = found[1] if (found := _HERE_DOCUMENT.search(line)) else ""
            kept.append(_HERE_DOCUMENT.sub("", line))
    text = "\n".join(kept)[:_MAX_CHARS].replace("\\\n", " ")
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:  # A quote is never closed.
        return []


def _opened(pipeline: list[Program]) -> list[list[Program]]:
    """`bash -c "…"` stands for the command that it is given."""
    first = pipeline[0]
    if first.name in _SHELLS and first.arguments[-2:-1] in (["-c"], ["-lc"]):
        return pipelines(first.arguments[-1])
    return [pipeline]
