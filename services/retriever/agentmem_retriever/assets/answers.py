"""What the recall tool says about an asset, a folder of it or one of its files."""

import re
import time
from collections import Counter
from dataclasses import replace

from agentmem_kv import assets
from agentmem_kv.errors import NotFound
from agentmem_kv.references import GAP, omission
from agentmem_kv.text import shorten
from agentmem_retriever.assets import code_answers
from agentmem_retriever.assets.index import Index
from agentmem_retriever.assets.indexes import Indexes
from agentmem_retriever.assets.search import Hit
from agentmem_retriever.search.query import Query
from agentmem_retriever.search.words import terms
from agentmem_retriever.selectors import grep
from agentmem_retriever.views import recall
from agentmem_retriever.views.paging import page
from agentmem_retriever.views.recall import RecallCall
from agentmem_retriever.views.view import Style
from agentmem_retriever.wording import counted, listed

_HITS = 8
_CODE_LINES = 4
_GREP_LINES = 2000
_LISTED = 100
_FRAGMENT = re.compile(r"(.+?)(?:(?:#(?=L|\d+-)|:)(L?\d+(?:-L?\d+)?)|#(.+))")


def answer(indexes: Indexes, tenant: str, index: Index, path: str, call: RecallCall, style: Style) -> str:
    path, anchor = path.strip("/ "), ""
    if not path and call.path:
        path, call = call.path.strip("/ "), replace(call, path="")
    if path not in index.files and (found := _FRAGMENT.fullmatch(path)):
        path, call, anchor = found[1], replace(call, lines=call.lines or found[2] or ""), found[3] or ""
    if not path and index.edition.kind == "skill" and not call.grep:
        path, call = next(filter(assets.is_skill_file, index.files)), replace(call, query="")
    if not path or any(other.startswith(f"{path}/") for other in index.files):
        return _folder(indexes, tenant, index, path, call, style)
    if (file := index.find(path)) is None:
        return f"Error: {style.reference} has no file {shorten(path, 200)}. Its ref alone lists its files."
    may_ask_graph = index.files[file].code and call.query and not call.selects
    if may_ask_graph and (text := code_answers.answer(index, file, call, style)):
        return text
    return _file(indexes, tenant, index, file, anchor, call, style)


def _file(
    indexes: Indexes, tenant: str, index: Index, path: str, anchor: str, call: RecallCall, style: Style
) -> str:
    file = index.read(path)
    root = style.reference
    style = replace(style, reference=f"{style.reference}/{path}")
    if not file.text:
        reason = "it is empty" if file.text is not None else file.problem or "it is not text"
        return f"[{style.reference} cannot be shown: {reason}]"
    if anchor and not call.lines:
        call = replace(call, lines=_section_lines(index, path, anchor))
    if call.selects or call.query:
        original = indexes.original(tenant, index, path)
        if call.selects and (found := indexes.library.apply(original, recall.select, call, style)):
            return found.text
        ranking = indexes.search.ranker.rank(
            original, Query(call.query), time.monotonic(), style.budget_tokens
        )
        return recall.search(original, original.unseen(()), style, ranking).text
    notes, is_body = list[str](), index.edition.kind == "skill" and assets.is_skill_file(path)
    if is_body and len(index.files) > 1:
        notes.append(
            listed(
                f"Its other files, at {root}/PATH", [other for other in index.files if other != path], 1500
            )
        )
    if index.edition.kind == "wiki" and (backlinks := index.backlinks.get(path)):
        notes.append(listed("Linked from", backlinks))
    # A skill is instructions, so it comes whole wherever the context has room.
    room_tokens = call.room_tokens if is_body and call.room_tokens is not None else call.lines_tokens
    style = replace(style, budget_tokens=max(style.budget_tokens, room_tokens))
    title = f"[{root if is_body else style.reference}{code_answers.revision(index)}]"
    return page("\n".join([title, *(f"[{note}]" for note in notes)]), index.text(path), call.offset, style)


def _section_lines(index: Index, path: str, anchor: str) -> str:
    """An anchor is a heading, its slug, or the id that follows it in braces."""
    sections, anchor = index.read(path).sections, anchor.lower()
    titles = [section.title.lower() for section in sections]
    slugs = [assets.as_name(title) for title in titles]
    numbered = [f"{slug}-{slugs[:at].count(slug)}" for at, slug in enumerate(slugs)]
    found = [at for at, title in enumerate(titles) if title == anchor or f"{{#{anchor}}}" in title]
    found += (at for names in (slugs, numbered) for at, name in enumerate(names) if name == anchor)
    found += (at for at, title in enumerate(titles) if terms(title) == terms(anchor))
    for at in found[:1]:
        end = next((later.line - 1 for later in sections[at + 1 :] if later.level <= sections[at].level), "")
        return f"{sections[at].line}-{end}"
    raise NotFound(
        listed(f"{path} has no such section. It has", [section.title for section in sections] or ["none"])
    )


def _folder(indexes: Indexes, tenant: str, index: Index, folder: str, call: RecallCall, style: Style) -> str:
    where = f"{style.reference}{f'/{folder}' * bool(folder)}{code_answers.revision(index)}"
    if call.grep:
        return _grep(index, folder, where, call, style)
    if call.lines or call.sql:
        return f"Error: name a file, as in {style.reference}/{next(iter(index.files))}"
    if index.edition.kind == "code" and (text := code_answers.answer(index, folder, call, style)):
        return text
    if call.query:
        if hits := indexes.search.passages(tenant, index, call.query, _HITS, folder):
            return _cited(index, hits, call.query, where, style)
        return f"[Nothing in {where} matches. Try other words, or grep.]"
    inside = [path for path in index.files if path.startswith(f"{folder}/" * bool(folder))]
    lines = [f"{path}: {title}" if (title := index.files[path].title) else path for path in inside]
    if len(inside) > _LISTED:
        start = len(folder) + bool(folder)
        below = Counter(path[: path.find("/", start) + 1] for path in inside if "/" in path[start:])
        own = [line for path, line in zip(inside, lines, strict=True) if "/" not in path[start:]]
        lines = [*(f"{path} ({counted(count, 'file')})" for path, count in below.items()), *own]
    title = f"[{where}: {counted(len(inside), 'file')}. Add /PATH to the ref to read one, or give a query.]"
    return page(title, "\n".join(lines), call.offset, style)


def passage_text(index: Index, hit: Hit, question: str) -> str:
    """Of a definition, its first line and those with most of the question's words."""
    file, passage = index.read(hit.path), hit.passage
    lines = file.lines[passage.first_line - 1 : passage.last_line]
    if not file.code:
        return "\n".join(lines)
    asked = set(terms(question))
    shared = {at: len(asked.intersection(terms(line[:300]))) for at, line in enumerate(lines[:400])}
    ranked = sorted((at for at in shared if shared[at]), key=lambda at: -shared[at])[:_CODE_LINES]
    return "\n".join(
        f"{passage.first_line + at}\t{shorten(lines[at].strip(), 200)}"
        for at in sorted({0, *ranked})
        if lines
    )


def _cited(index: Index, hits: list[Hit], question: str, where: str, style: Style) -> str:
    blocks = [f"[The best matches in {where}. Cite them by ref and lines.]"]
    left = style.budget_tokens - style.counter.count(blocks[0]) - 20
    for count, hit in enumerate(hits):
        lines = f"lines {hit.passage.first_line}-{hit.passage.last_line}"
        label = (
            f"\n[{style.reference}/{hit.path}, {lines}{f': {shorten(hit.section, 200)}' * bool(hit.section)}]"
        )
        text, room = passage_text(index, hit, question), left - style.counter.count(label) - 8
        if (end := style.counter.fitting_chars(text, room)) < len(text):
            if count:
                return "\n".join([*blocks, omission("more passages match less well")])
            text = f"{text[:end]} {GAP}"
        blocks.append(f"{label}\n{text}")
        left -= style.counter.count(blocks[-1]) + 1
    return "\n".join(blocks)


def _grep(index: Index, folder: str, where: str, call: RecallCall, style: Style) -> str:
    paths = [path for path in index.files if path.startswith(f"{folder}/" * bool(folder))]
    for regex, remark in grep.readings(call.grep):
        blocks, lines, is_cut = list[str](), 0, False
        for path in paths:
            if is_cut := lines >= _GREP_LINES:
                break
            text = index.shelf.text(index.files[path])
            if text and (found := grep.search(text, regex, range(1, len(text) + 2))):
                blocks.append(f"{path}\n{found.body}")
                lines += found.lines
        if blocks:
            total = (
                f"{'at least ' * is_cut}{counted(lines, 'matching line')} in {counted(len(blocks), 'file')}"
            )
            return page(f"[{where}: {total}{remark}]", "\n".join(blocks), call.offset, style, total)
    return f"[{where}: no line matches]"
