"""A text inside a tool's own words, or with the tool's line numbers. The text is read by itself."""

from dataclasses import replace

from agentmem_kv.wrappers import CUT, unwrap
from agentmem_retriever.units.document import NONE, TOOL_WORDS, Document, Source, Unit
from agentmem_retriever.units.splitting import pieces


def read(source: Source) -> Document | None:
    if source.is_unwrapped or not (found := unwrap(source.text)) or not found.text.strip():
        return None
    inner = source.read_unwrapped(found.text, found.numbers)
    document = replace(inner, units=[], compact=None)
    _add_words(document, found.before)
    document.graft(inner, NONE, numbered=True)
    _add_words(document, found.after)
    if inner.payload is None:
        document.payload, document.numbers = found.text, found.numbers
    document.beside = lambda: [*(found.before + found.after).splitlines(), *inner.beside()]
    if found.numbers:
        document.material = inner.material or "a numbered read"
    else:
        if compact := inner.compact:
            document.compact = lambda: f"{found.before}{compact()}\n{found.after}"
        if source.first_line > 1 and CUT.search(found.text):
            document.notes.append("The tool left lines out. After that gap, the numbers are not the file's.")
    return document


def _add_words(document: Document, words: str) -> None:
    if words := words.strip():
        document.units += [Unit(piece.strip(), must_show=TOOL_WORDS) for piece in pieces(words, 300)]
