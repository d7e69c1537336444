"""Reading a model's question to the code graph, and wording the answer."""

import re
from collections import defaultdict

from agentmem_kv.text import shorten
from agentmem_kv.v1.asset_pb2 import FindSymbolsResponse, Symbol
from agentmem_retriever.assets.index import Index
from agentmem_retriever.search.query import STOP_WORDS
from agentmem_retriever.views.paging import page
from agentmem_retriever.views.recall import RecallCall
from agentmem_retriever.views.view import Style

# The first that matches wins.
_RELATIONS = {
    "impact": r"impact|affect(?:s|ed)?|breaks?|blast radius",
    "importers": r"importers|(?:who|what|which \w+) imports?|imported(?: by)?",
    "imports": r"imports?|dependencies",
    "callees": r"callees?|call(?=\W*$)|called by(?= \W?\w)|calls (?:made )?(?:by|from|in)",
    "callers": r"callers?|call sites?|calls?|called|calling|usages?|uses|used|references?",
    "definitions": r"definitions?|defined|defines|def|outline|where is(?= \S+$)",
    "map": r"map|overview|structure",
}
_FILLERS = STOP_WORDS | frozenset(
    "find show list get give function functions method methods class classes symbol file files module code"
    " repo repository codebase project change changing changed edit call directly".split()
)
_NO_NAMES = ("file", "module", "this", "it", "does", "what", "of")
_SYMBOLS = 1000
_MAP_SYMBOLS = 400


def revision(index: Index) -> str:
    edition = index.edition
    return f", at {edition.revision or f'version {edition.version}'}" if edition.kind == "code" else ""


def answer(index: Index, path: str, call: RecallCall, style: Style) -> str | None:
    """None if the question is not for the graph. `path` is the file or the folder that the ref names."""
    relation, words = _read(call.query)
    is_file, graph, where = path in index.files, index.graph, f"{style.reference}{revision(index)}"
    if not is_file and (relation == "map" or not call.query):
        folder = next((word for word in words if "/" in word), path)
        has_code = any(other.startswith(folder.strip("/")) for other in graph.files.paths)
        return (
            _map(graph.find("map", folder, _MAP_SYMBOLS), where, style)
            if has_code and len(words) < 2
            else None
        )
    # In a longer question, only what looks like code is taken for a name.
    names = words if len(words) < 2 else [word for word in words if re.search(r"[._/:]|\w[A-Z]|^[A-Z]", word)]
    sought = [f"{path}:{name}" for name in names if is_file] + names + [path] * (is_file and not words)
    symbol = next((name for name in sought if graph.match(name)), "")
    if relation and not symbol and len(words) == 1 and not is_file:
        return f"[Nothing in {where} defines {words[0]}. Try grep, or a query in other words.]"
    if not (symbol and (relation or (len(words) == 1 and not is_file))):
        return None
    relations = ["definitions" if relation == "map" else relation] if relation else ["definitions", "callers"]
    body = "\n".join(_listed(one, graph.find(one, symbol, _SYMBOLS)) for one in relations)
    return page(f"[{where}]", body, call.offset, style)


def _read(query: str) -> tuple[str, list[str]]:
    """The relation that is asked for, and the words that may name a symbol."""
    relation = ""
    for name, pattern in _RELATIONS.items():
        rest, count = re.subn(
            rf"(?<![\w./])(?:{pattern})(?![\w/(]|\.\w)", " ", query[:500], count=1, flags=re.IGNORECASE
        )
        if count:
            relation, query = name, rest
            break
    query = re.sub(r"\(\*?(\w+)\)(?=\.)", r"\1", query[:500])  # Go writes (*Type).Method.
    words = [word.strip(".:") for word in re.findall(r"[\w$][\w$.:/#-]*", query)]
    # A name may be an ordinary word, such as `find`.
    last = [word for word in words[-1:] if relation != "map" and word.lower() not in _NO_NAMES]
    return relation, [word for word in words if word.lower() not in _FILLERS] or last


def _listed(relation: str, found: FindSymbolsResponse) -> str:
    def line(symbol: Symbol) -> str:
        place = f"{symbol.path}:{symbol.line}"
        if relation == "definitions":
            return f"{place} {symbol.signature or symbol.name}"
        inner = symbol.name.removeprefix(
            symbol.path.rpartition(".")[0].removesuffix("/__init__").replace("/", ".")
        )
        return f"{place} {inner.lstrip('.')}{f' ({symbol.distance} away)' * (symbol.distance > 1)}".rstrip()

    sure, guessed = (
        [line(symbol) for symbol in found.symbols if symbol.exact is exact] for exact in (True, False)
    )
    names = shorten(", ".join(found.matched), 300)
    lines = [f"{relation.capitalize()} of {names}: {len(sure)}{' or more' * (not found.complete)}", *sure]
    return "\n".join(
        [*lines, *([f"Possibly also, by name or by guess: {len(guessed)}", *guessed] if guessed else [])]
    )


def _map(found: FindSymbolsResponse, where: str, style: Style) -> str:
    title = f"[Map of {where}: the most used definitions. Add /FOLDER to the ref for that folder's.]"
    left = style.budget_tokens - style.counter.count(title)
    by_path = defaultdict[str, list[tuple[int, str]]](list)
    for symbol in found.symbols:
        line = f"  {symbol.line} {shorten(symbol.signature, 120)}"
        cost = style.counter.count(line if symbol.path in by_path else f"{symbol.path}\n{line}") + 1
        if (left := left - cost) < 0:
            break
        by_path[symbol.path].append((symbol.line, line))
    return "\n".join(
        [
            title,
            *(line for path, own in by_path.items() for line in (path, *(text for _, text in sorted(own)))),
        ]
    )
