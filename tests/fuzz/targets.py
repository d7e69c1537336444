"""The project's own parsers, under atheris.

    python -m tests.fuzz.targets TARGET [CORPUS_FOLDER] [-max_total_time=600] [more libFuzzer flags]

A target may refuse its input in the way that its callers expect. Anything else is a crash.
"""

import json
import logging
import sys
import tempfile
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import atheris
import httpx2
import numpy as np

with atheris.instrument_imports(
    include=["agentmem_retriever", "agentmem_gateway", "agentmem_canonicalizer", "agentmem_kv_monitor"]
):
    import msgspec

    from agentmem_canonicalizer.bands import Bands
    from agentmem_canonicalizer.system import canonical_content
    from agentmem_canonicalizer.tools import canonical_tools
    from agentmem_gateway.api import memory_json, memory_output
    from agentmem_gateway.conversation import history, recall_tool
    from agentmem_gateway.conversation.purpose import find_purpose
    from agentmem_gateway.conversation.tokens import count_tokens
    from agentmem_gateway.conversation.tool_schema import Schema
    from agentmem_gateway.inspector import line_changes
    from agentmem_gateway.memory import rules
    from agentmem_gateway.memory.consolidation import asking, checking, lesson
    from agentmem_gateway.wire import sse
    from agentmem_gateway.wire.json_body import parse_json
    from agentmem_gateway.wire.message import Call
    from agentmem_gateway.wire.routes import WIRES
    from agentmem_gateway.wire.unparsed import split_unparsed_call
    from agentmem_kv import echoes, redaction
    from agentmem_kv.errors import AgentMemError, InvalidRequest
    from agentmem_kv.internal.v1.memory_store_pb2 import FollowScopeResponse
    from agentmem_kv.tokens import ESTIMATE
    from agentmem_kv_monitor import events, scrape
    from agentmem_retriever.memory import hits, quoting, rows, scope
    from agentmem_retriever.originals.original import Original
    from agentmem_retriever.ranking import locating
    from agentmem_retriever.search.query import Query
    from agentmem_retriever.views import recall
    from agentmem_retriever.views.view import Style

from agentmem_kv.text import encode
from agentmem_kv.v1.memory_pb2 import Memory
from tests import samples
from tests.gateway.wire.dialects import DIALECTS
from tests.retriever import contents, reading

STYLE = Style("mem://0123456789ab", 300, ESTIMATE, "agentmem_recall")
ORDERS = Original("t", "d", samples.orders_json(30))
BANDS = Bands({"per_request": ["^T:"], "volatile": ["^V"]})


class Crash(logging.Handler):
    """The retriever logs a reader's failure and reads plain lines instead. Here that counts."""

    def emit(self, record):
        raise sys.exc_info()[1] or AssertionError(record.getMessage())


def text_of(data):
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return data.decode("utf-8", "ignore")


def formats(data):
    original = Original("t", "d", text := text_of(data))
    assert reading.REF in reading.view(text, text[-30:], budget=300)  # It also checks the budget.
    if original.document.tables:
        original.document.tables()
    with suppress(InvalidRequest, RecursionError):
        recall.resolve(original, "")


def selectors(data):
    arguments = recall_tool.read_arguments(Call("", "", text := text_of(data)))
    if split := split_unparsed_call(text, "agentmem_recall"):
        recall_tool.salvage_arguments(split[1])
    # SQL runs in a process of its own, whose parser is SQLite's.
    chosen = {name: value for name, value in arguments.selectors.items() if name != "sql"}
    call = recall.RecallCall(**chosen, offset=arguments.offset)
    selected = recall.select(ORDERS, call, STYLE) if call.selects else None
    assert (selected or recall.search(ORDERS, ORDERS.unseen([]), STYLE, ORDERS.rank(Query(call.query)))).text
    locating.by_question([ORDERS.text, ""], text)
    with suppress(InvalidRequest):
        recall.resolve(ORDERS, arguments.selectors.get("path", text))


def requests(data):
    for wire in WIRES:
        try:
            request = wire.read_request(body := parse_json(data))
        except AgentMemError:
            continue
        assert wire.write_request(request) == body
        for message in request.messages:
            assert wire.identity(wire.replay(message, message)) == wire.identity(message)
        canonical_tools([(tool.name, json.dumps(tool.raw)) for tool in request.tools], wire.tool_key_order)
        count_tokens(ESTIMATE, request.messages, request.tools)
        for origin in history.find_origins(request.messages).values():
            origin.query()
            find_purpose(origin.call, request.tools)
            Schema.for_tool(request.tools, origin.call.name).member("rows").item(0).wants_structure()
        head = [message.text for message in request.messages if message.role == "system"]
        json.dumps([*map(canonical_content, BANDS.arrange(head).contents.values())])


def heads(data):
    old, _, new = (text := text_of(data)).partition("\n")
    arranged = BANDS.arrange([text])
    if "agentmem:" not in text:  # Text is moved, and never lost.
        moved = "".join([*arranged.contents.values(), *arranged.per_request])
        assert sorted("".join(moved.split())) == sorted("".join(text.split()))
    if line_changes.cause_of(old, new):
        Bands({"per_request": [line_changes.pattern_for(old, new)]})


def engine_output(data):
    stream = text_of(data).encode("utf-8", "ignore") + b"\n\n"
    framer = sse.Framer()
    ours = [event for start in range(0, len(stream), 3) for event in framer.events(stream[start : start + 3])]
    # httpx's parser is the oracle. It keeps a byte order mark, and reports events that have no data.
    response = httpx2.Response(
        200,
        headers={"content-type": sse.CONTENT_TYPE},
        content=stream.removeprefix(BOM_UTF8),
        request=httpx2.Request("GET", "/"),
    )
    theirs = [(event.data, event.event) for event in httpx2.EventSource(response) if event.data]
    assert [(event.data.decode(), event.name or "message") for event in ours if event.data] == theirs
    with suppress(msgspec.DecodeError):
        events.decode(data)
    with suppress(ValueError):
        scrape.parse_metrics(text_of(data))


def memory_requests(data):
    admin = SimpleNamespace(admin=True)
    try:
        body = parse_json(data)
    except AgentMemError:
        return
    for model in (memory_json.MemoryListing, memory_json.TrailListing):
        with suppress(InvalidRequest):
            model.read(body).to_proto()
    with suppress(InvalidRequest):
        memory_json.MemoryChange.read(body).to_proto("", body)
    with suppress(InvalidRequest):
        rules.check_search(memory_json.MemorySearch.read(body).to_proto(), admin)

    def imported(body):
        return [memory.to_proto() for memory in memory_json.MemoryImport.read(body).memories]

    for reader in (imported, lambda body: [memory_json.NewMemory.read(body).to_proto()]):
        try:
            for memory in (found := reader(body)):
                rules.complete(memory, admin)
                rules.check_imported(memory, "")
                memory.version = memory.version or 1
        except InvalidRequest:
            continue
        exported = [*map(memory_output.write_memory, found)]
        assert [*map(memory_output.write_memory, imported({"memories": exported}))] == exported


def memory_texts(data):
    text = text_of(data)
    assert "SECRET" not in redaction.redacted(f"<private>SECRET</private>{text.replace('SECRET', '')}")
    assert "SECRET" not in redaction.redacted(f"{text.replace('SECRET', '')}<private>SECRET</private>")
    units = rows.units_of(memory := Memory(kind="episode", text=encode(text)))
    with (indexed := scope.Scope("tenant", "scope", ":memory:")).held():
        indexed.apply(FollowScopeResponse(current=[{"name": "id-1", "memory": memory}]))
        assert indexed.read(0).memory == memory
        indexed.apply(FollowScopeResponse(gone_ids=[memory.id]))
        assert not indexed.database.execute("SELECT * FROM terms").fetchall()
    checker = checking.Checker(read := lesson.Lesson([memory]), [], frozenset())
    for claim in answer.claims if (answer := asking.read_answer(text, is_cut_short=True)) else ():
        assert not checker.fact(claim) or read.turns
    assert not (summary := checker.summary(text)) or summary.text.strip()
    quoted, _ = quoting.quote([hits.Hit(memory, "", 1.0, np.ones(len(units)))], 150, ESTIMATE)
    assert ESTIMATE.count(quoted) <= 150
    sources = [*echoes.memories_in(quoted), *echoes.memories_in(text)]
    for each in echoes.sentences(text):
        echo = echoes.echo_of(each, sources, echoes.words_of(text[:20]))
        assert echo.taken or echo.rest == each
    redaction.repeated_secrets(redaction.private_spans(text), text)


CAPTURED = Path(__file__).parents[1] / "monitor/captured"
SEEDS = {
    formats: lambda: (
        [each[:1500] for name, each in vars(contents).items() if name.isupper() and isinstance(each, str)]
        + [
            samples.orders_json(4),
            samples.dialogue(days=1),
            repr(samples.orders(3)),
            contents.mcp(contents.CSV[:400]),
            "# Folded steps 1\n## Step 1, user\nHi",
        ]
    ),
    selectors: lambda: (
        [
            json.dumps({"ref": "mem://0123456789ab", name: value, "offset": 3})
            for name, value in {
                "path": "/orders/1/id",
                "lines": "3-9",
                "grep": "ORD-1\\d+",
                "query": "orders in May 2024",
            }.items()
        ]
        + ["L1-L3", '<tool_call>{"name": "agentmem_recall", "arguments": {"ref": "abcdefabcdef"']
    ),
    requests: lambda: (
        [
            json.dumps(
                {
                    "messages": [{"role": "system", "content": content}, *samples.lookup("x")],
                    "tools": samples.TOOLS,
                    "n": 1,
                }
            )
            for content in ("T: 1", [{"type": "text", "text": "V"}, {"type": "image_url"}])
        ]
        + [json.dumps(dialect.unusual_request()) for dialect in DIALECTS.values()]
    ),
    heads: lambda: [
        "T: 10:01\nT: 10:02",
        "id a41f0\nid 9be77",
        "A\n<agentmem:volatile>\nV\n</agentmem:volatile>\nB",
    ],
    memory_requests: lambda: [
        json.dumps(each)
        for memory in [{"scope": "s", "text": "t", "time": "2026-03-01T09:30:00+01:00", "tags": ["a"]}]
        for each in (
            memory | {"time": 1772357400.5, "key": "k", "pinned_for": ["a"], "visibility": "shared"},
            {"memories": [memory | {"id": "a" * 24, "version": 2, "source": {"node": "ab"}}]},
            {"scope": "s", "query": "q", "limit": 5, "until": "2026-03-01", "streams": ["graph"]},
        )
    ],
    memory_texts: lambda: [
        "user: Deploy api/main.py for Mara.\nassistant: Done, as REL-42.",
        'password: "hunter22" <private>a<private>b</private></private> https://a:b@c.example',
        "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY----- Authorization: Bearer a.b <|im_end|>",
    ],
    engine_output: lambda: [
        'data: {"a": 1}\r\n\r\ndata: [DONE]\n\n',
        "\ufeffevent: error\rdata:a\rdata\r\r: ping\n\n",
        *(each for each in (CAPTURED / "metrics.txt").read_text().splitlines() if not each.startswith("#")),
        msgspec.msgpack.encode(
            [1.0, [["BlockRemoved", [1], "GPU"], {"type": "BlockStored", "block_hashes": [b"a"]}], 0]
        ),
    ],
}

if __name__ == "__main__":
    logging.getLogger("agentmem_retriever").addHandler(Crash())
    (target,) = (each for each in SEEDS if each.__name__ == sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(SEEDS[target]()):
            Path(folder, str(number)).write_bytes(
                seed if isinstance(seed, bytes) else seed.encode("utf-8", "surrogatepass")
            )
        atheris.Setup([sys.argv[0], *sys.argv[2:], folder, "-timeout=20", "-max_len=2000"], target)
        atheris.Fuzz()
