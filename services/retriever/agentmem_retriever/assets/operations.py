"""All that the retriever does for assets."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

from google.protobuf.message import Message

from agentmem_kv.errors import NotFound
from agentmem_kv.features import Operation
from agentmem_kv.internal.v1.assets_pb2 import AssetQuery, BuildQuery, BuildState, RankQuery, Ranks, Topics
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.internal.v1.retriever_pb2 import Excerpt
from agentmem_kv.text import dump_json, encode, shorten
from agentmem_kv.tokens import Tokenizers
from agentmem_kv.v1 import asset_pb2 as api
from agentmem_retriever.assets import answers
from agentmem_retriever.assets.building import Build, verdict
from agentmem_retriever.assets.index import Index
from agentmem_retriever.assets.indexes import Indexes
from agentmem_retriever.assets.search import best
from agentmem_retriever.views.control_tokens import without_gained_tokens
from agentmem_retriever.views.recall import RecallCall
from agentmem_retriever.views.view import Style

_BUILD_WAIT_S = 1.0
_RANKS = 20
# A text that scores less than this share of the best one does not count as a match.
_RANK_SHARE = 0.4
_TOPICS = 20
_TOPIC_PAGES = 20
_TOPIC_CHARS = 12_000
_PASSAGE_CHARS = 4000


@dataclass(frozen=True)
class Parts:
    indexes: Indexes
    tokenizers: Tokenizers


def _build(parts: Parts, actor: Actor, request: BuildQuery) -> BuildState:
    found = parts.indexes.wait(actor.tenant, request.edition, _BUILD_WAIT_S)
    state = BuildState(indexed_files=found.indexed_files) if isinstance(found, Build) else verdict(found)
    state.edition.CopyFrom(request.edition)
    return state


def _ask(parts: Parts, actor: Actor, request: AssetQuery) -> Message:
    index, question = parts.indexes.get(actor.tenant, request.edition), request.WhichOneof("question")
    index.edition.revision = request.edition.revision
    if question == "search":
        return _search(parts, actor.tenant, index, request.search)
    if question == "page":
        return _page(index, index.require(request.page.path))
    if question == "topics":
        return _topics(index)
    if question == "symbols":
        found = index.graph.find(request.symbols.relation, request.symbols.symbol, request.symbols.limit)
        found.version, found.revision = request.edition.version, request.edition.revision
        return found
    wanted, reference = request.read.style, f"{request.edition.kind}:{request.edition.name}"
    style = Style(reference, wanted.budget_tokens, parts.tokenizers.get(wanted.tokenizer), wanted.recall_tool)
    try:
        text = answers.answer(
            parts.indexes, actor.tenant, index, request.path, RecallCall.of(request.read), style
        )
    except NotFound as error:
        text = f"Error: {error.message}"
    return Excerpt(text=encode(without_gained_tokens(text, "", style.counter)))


def _search(
    parts: Parts, tenant: str, index: Index, search: api.SearchAssetRequest
) -> api.SearchAssetResponse:
    found = api.SearchAssetResponse(version=index.edition.version)
    for hit in parts.indexes.search.passages(tenant, index, search.query, search.limit):
        text = shorten(answers.passage_text(index, hit, search.query), _PASSAGE_CHARS)
        found.results.add(
            path=hit.path, line=hit.passage.first_line, section=hit.section, text=text, score=hit.score
        )
    return found


def _page(index: Index, path: str) -> api.GetPageResponse:
    file = index.read(path)
    return api.GetPageResponse(
        path=path,
        title=file.title,
        sections=[api.PageSection(title=one.title, level=one.level, line=one.line) for one in file.sections],
        links=index.links(path),
        backlinks=index.backlinks.get(path, ()),
    )


def _topics(index: Index) -> Topics:
    """The root and each first folder, with the start of its most linked pages."""
    folders, found = defaultdict[str, list[str]](list), Topics(edition=index.edition)
    for path in (path for path, file in index.files.items() if file.passages):
        folders[path.partition("/")[0] if "/" in path else ""].append(path)
    for folder, paths in sorted(folders.items(), key=lambda item: -len(item[1]))[:_TOPICS]:
        listing = dump_json([(path, index.digests[path]) for path in paths])
        topic = found.topics.add(folder=folder, fingerprint=hashlib.sha256(listing.encode()).hexdigest())
        chosen = sorted(paths, key=lambda path: -len(index.backlinks.get(path, ())))[:_TOPIC_PAGES]
        for path in chosen:
            topic.pages[path], topic.sources[path] = (
                index.text(path)[: _TOPIC_CHARS // len(chosen)],
                index.digests[path],
            )
    return found


def _rank(parts: Parts, actor: Actor, request: RankQuery) -> Ranks:
    score = parts.indexes.search.texts(actor.tenant, request.texts, request.question)
    return Ranks(indexes=best(score * (score >= _RANK_SHARE * score.max()), _RANKS))


OPERATIONS: list[Operation[Parts]] = [_build, _ask, _rank]
