"""What a tool's name and its arguments' names say of a call. Hooks use this too, so it imports only `re`."""

import re
from collections.abc import Mapping

PATH_KEY = re.compile(r"(?:path|(?<!pro)file|filename)s?$")
PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ b/)(.+)", re.MULTILINE)
# Shell commands that print files, and that search them.
PRINTERS = frozenset("cat nl head tail sed awk less more bat type Get-Content".split())
FINDERS = frozenset("grep egrep fgrep rg ag ack find fd ls tree ls-files".split())
_EDITING = frozenset(
    "write edit replace patch insert create update delete remove append save move rename".split()
)
_OPENING = frozenset("read view open cat file files".split())
_OLD_KEY = re.compile(r"old|search|find|original", re.IGNORECASE)
_NEW_KEY = re.compile(r"new|replace", re.IGNORECASE)


def spaced(name: str) -> str:
    """The name's words, in lower case."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name[:200])).lower()


def words(name: str) -> set[str]:
    return set(spaced(name).split())


def plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key[:100].lower())


def edits(tool: str) -> bool:
    own = words(tool)
    return bool(own & _EDITING or {"apply", "diff"} <= own) and not own & {"read", "view", "get"}


def opens(tool: str) -> bool:
    return bool(words(tool) & _OPENING) and not edits(tool)


def replacement_keys(texts: Mapping[str, object]) -> tuple[str, ...]:
    """The names of the arguments that hold the text to replace, and the text to put in its place."""
    keys = [key for key in texts if "path" not in key.lower()]
    old, new = (next(filter(key.match, keys), None) for key in (_OLD_KEY, _NEW_KEY))
    return (old, new) if old and new else ()
