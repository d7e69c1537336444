"""Indexing files, in a helper process. A file that cannot be read costs only itself."""

import gc
import re
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentmem_kv import assets
from agentmem_kv.errors import InvalidRequest, TooSlow
from agentmem_retriever.assets import pages
from agentmem_retriever.assets.code import facts, parsing
from agentmem_retriever.assets.code.files import Code
from agentmem_retriever.assets.indexed import Indexed, Passage, pack

_INDEXED_BYTES = 2_000_000
_FILE_S = 60
_WORD = re.compile(r"[^\W\d]\w+|\d{3,5}\b")


def index_files(kind: str, files: Sequence[tuple[str, bytes]]) -> list[bytes]:
    """Each file is its suffix and its content."""
    signal.signal(signal.SIGALRM, _too_slow)
    sys.setrecursionlimit(5000)
    packed = [pack(_guarded(kind, suffix, content)) for suffix, content in files]
    gc.collect()
    return packed


def _too_slow(*_: object) -> None:
    raise TooSlow(f"reading it took longer than the limit of {_FILE_S} s")


def _guarded(kind: str, suffix: str, content: bytes) -> Indexed:
    indexed = Indexed()
    signal.setitimer(signal.ITIMER_REAL, _FILE_S, 1)
    try:
        _index(indexed, kind, suffix, content)
    except (InvalidRequest, TooSlow) as error:
        indexed.problem = error.message
    except RecursionError:
        indexed.problem = "it is nested too deeply"
    except Exception as error:  # Parsers fail on broken files in many ways.
        indexed.problem = f"it is not a readable {suffix} file ({type(error).__name__})"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return indexed


def _index(indexed: Indexed, kind: str, suffix: str, content: bytes) -> None:
    is_page = suffix in assets.PAGE_SUFFIXES
    if suffix == ".pdf":
        text = pages.pdf_text(content)
    elif b"\0" in content[:8000]:
        if is_page or suffix in parsing.READERS:
            raise InvalidRequest("it is not UTF-8 text")
        return
    else:
        text = assets.as_text(content).replace("\r\n", "\n")
        if is_page and "\ufffd" in text and "\ufffd".encode() not in content:
            indexed.problem = "it is not UTF-8, so some of its letters are unreadable"
        if kind == "wiki" and suffix in (".html", ".htm"):
            text = pages.html_text(text)
    indexed.text = text.encode()
    if len(indexed.text) > _INDEXED_BYTES and not (is_page and kind == "wiki"):
        raise InvalidRequest(
            f"it is larger than the limit of {_INDEXED_BYTES:,} bytes for search, so only grep finds it"
        )
    if kind == "code" and suffix in parsing.READERS:
        source = parsing.parse(suffix, indexed.text)
        indexed.code = Code(source.packed, source.used, source.defined, source.offered)
        indexed.note_passages([*_definitions(indexed.lines, source.scopes)])
        if source.broken_line:
            indexed.problem = (
                f"line {source.broken_line} does not parse, so definitions and calls after it may be missing"
            )
    elif is_page and (kind == "wiki" or suffix not in (".html", ".htm")):
        pages.read_page(indexed, has_title=suffix != ".pdf")
    else:
        indexed.note_passages([*pages.passages_of(indexed.lines, [])])


def _definitions(lines: list[str], scopes: Sequence[facts.Scope]) -> Iterator[tuple[Passage, str]]:
    """A definition is found by its name, and by each word of its own lines once."""
    owners = [0] * (len(lines) + 2)
    for at, scope in enumerate(scopes):
        if scope.kind != facts.LAMBDA:
            owners[scope.line : scope.last_line + 1] = [at] * (scope.last_line + 1 - scope.line)
    own = defaultdict[int, list[str]](list)
    for at, line in zip(owners[1:], lines, strict=False):
        own[at].append(line)
    for at, held in own.items():
        scope = scopes[at]
        words = [
            *[scope.name] * 3,
            scopes[scope.parent].name if at else "",
            *dict.fromkeys(_WORD.findall("\n".join(held))),
        ]
        yield Passage(scope.line, scope.last_line, scope=at), " ".join(words)
