"""The profiles, with the real embedding and rerank models."""

import shutil
import socket
from pathlib import Path

import pytest

from agentmem_bench.stack import Stack
from agentmem_kv.settings import Settings
from agentmem_retriever.semantic.cpu_models import CpuEmbedder, CpuReranker
from agentmem_retriever.semantic.sketch import Lexicon, Sketch
from tests.conftest import Agent
from tests.gateway.assets.conftest import CODE, WIKI, skill
from tests.gateway.assets.conftest import Member as AssetMember
from tests.gateway.memory.conftest import KEYS, Member
from tests.samples import calls, lookup, prose, recall, reference, says, user
from tests.waiting import until

pytestmark = pytest.mark.real

FACT = (
    "Our physician prescribed antibiotics, twice daily for ten days. She also wants another blood test next "
    "month, plenty of rest, warm tea with honey, no swimming, no alcohol, and word if any fever returns. "
    "The pharmacy will have those tablets ready by noon."
)
TEXT = f"{prose(60)}\n\n{FACT}\n\n{prose(60, 1)}"
# It shares no word with the fact.
QUESTION = "Which medicine came from a doctor?"


def shown(agent, text=TEXT, question=QUESTION, **options):
    degraded = agent.complete(lookup(text, question), **options)["usage"]["agentmem"]["degraded"]
    return agent.seen[-1]["content"], degraded


def test_thorough_finds_by_meaning_what_fast_misses_and_rebuilds_a_lost_index(agent, start):
    assert FACT not in shown(agent)[0]
    thorough = start(profile="thorough")
    view, degraded = shown(thorough)
    assert (FACT in view, degraded) == (True, [])
    assert thorough.stack.stop() == 0
    assert "Traceback" not in thorough.stack.log
    shutil.rmtree(thorough.stack.data_dir / "vectors")
    thorough.stack.start()
    thorough.chat(lookup(TEXT, "Hello"), calls(recall(query=QUESTION)), says("Done."))
    assert FACT not in thorough.seen[2]["content"]
    assert FACT in thorough.seen[-1]["content"]
    assert thorough.stack.client.request("DELETE", f"/v1/refs/{reference(TEXT)}").status == 204


@pytest.fixture(scope="module")
def default(engine):
    """The default profile. Its deadline is long, because other tests share the cores."""
    with Stack(engine.url, api_keys=KEYS, deadline_ms=20_000) as stack:
        stack.wait_for_models()
        yield Agent(stack, engine)
        assert "Traceback" not in stack.log


def test_by_default_a_view_a_later_question_and_recall_find_by_meaning_without_pytorch(default):
    options = {"headers": Member(default, "ada", "").headers}
    view, degraded = shown(default, **options)
    assert (FACT in view, degraded) == (True, [])
    history = [*lookup(TEXT, "Hello"), says("Ready.")]
    default.chat([*history, user(QUESTION)], **options)
    assert [FACT in default.seen[at]["content"] for at in (2, -1)] == [False, True]
    default.chat(history[:-1], calls(recall(query=QUESTION)), says("Done."), **options)
    assert FACT in default.seen[-1]["content"]
    assert "libtorch" not in Path(f"/proc/{default.stack.service_pid('retriever')}/maps").read_text()


def test_by_default_a_problem_in_other_words_gets_its_answer_and_a_chore_gets_nothing(default):
    ada = Member(default, "ada", "team")
    for prompt, answer in (
        (
            "The nightly backup takes five hours",
            fix := "The backup compresses on one core. Pass -T0 to zstd.",
        ),
        ("Rename the sidebar component", "It is called Drawer now, in all six places."),
        ("Write a commit message", "Rename Sidebar to Drawer in the storefront"),
    ):
        ada.chat([user(prompt)], says(answer), visibility="shared")
    until(lambda: f"assistant: {fix}" in ada.found(fix, streams=["dense"]))
    seen = ada.beside("bob").ask("Why do our backups run so slowly overnight?")
    assert (fix in seen, "Drawer" in seen) == (True, False)
    assert "agentmem-kv memory" not in ada.beside("bob").ask("Write a commit message")


def test_memories_whose_vectors_were_lost_are_embedded_again_although_a_new_one_came_first(start):
    ada = Member(start(api_keys=KEYS, profile="thorough"), "ada", "team")
    ada.save(FACT)
    assert ada.found(QUESTION) == [FACT]
    ada.agent.stack.stop()
    shutil.rmtree(ada.agent.stack.data_dir / "vectors")
    ada.agent.stack.start()
    ada.save("Lunch is at noon")
    assert ada.found(QUESTION) == [FACT]


def test_by_default_pages_code_and_skills_are_found_by_meaning(default):
    ada = AssetMember(default, "ada", "assets")
    ada.add("wiki", "handbook", WIKI)
    ada.add("code", "app", CODE | {"app/net.py": "def retry_with_backoff(request, attempts): ...\n"})
    ada.add("skill", "pdf", skill("pdf", "Fills in forms and merges documents"))
    ada.add("skill", "charts", skill("charts", "Draws plots and diagrams from numbers"))
    for asset, query, path in (
        ("handbook", "Which weekday does emergency duty change hands?", "ops/on-call.md"),
        ("app", "try failed calls again", "app/net.py"),
    ):
        assert path in [
            hit["path"] for hit in ada.get(f"assets/{asset}/search", query=query, limit=2)["results"]
        ]
    listed = ada.recall(ref="skill:", query="visualize this data as a graph")
    assert ("skill:charts" in listed, "skill:pdf" in listed) == (True, False)


def test_the_int8_models_agree_with_sentence_transformers():
    from agentmem_retriever.semantic.torch_models import TorchEmbedder, TorchReranker

    embedding, reranking = Settings().embedding_model, Settings().rerank_model
    texts = [FACT, QUESTION, "Short.", prose(30)]
    ours, theirs = CpuEmbedder(embedding), TorchEmbedder(embedding, "cpu")
    for vectors in (ours.passages(texts), ours.passages_in_background(texts)):
        assert (vectors * theirs.passages(texts)).sum(axis=1).min() > 0.97
    pairs = [(QUESTION, text) for text in texts]
    assert CpuReranker(reranking).logits(pairs) == pytest.approx(
        TorchReranker(reranking, "cpu").logits(pairs), abs=0.8
    )


def test_the_sketch_puts_what_is_near_the_question_among_the_first():
    embedder = CpuEmbedder(Settings().embedding_model)
    texts = [*prose(60).split("\n\n"), "Water drips through the ceiling whenever it rains"]
    sketch = Sketch(Lexicon(embedder, embedder.passages), texts)
    assert sketch.nearness(embedder.questions(["Where is the roof leaking?"])[0]).argmax() == len(texts) - 1


def test_a_host_that_cannot_download_says_so_once_and_works_by_words(start, tmp_path):
    agent = start(
        {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}, profile="auto"
    )
    until(lambda: agent.stack.log.count("retrieval goes on without it"))
    for question in ("Who prescribed antibiotics?", "When are the tablets ready?"):
        view, degraded = shown(agent, question=question)
        assert (FACT in view, degraded) == (True, [])
    assert agent.stack.log.count("Cannot load") == 1
    assert f"{Settings().embedding_model} and {Settings().rerank_model}" in agent.stack.log


def test_without_qdrant_or_a_model_the_evidence_is_lexical_and_the_request_says_so(start, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        agent = start(
            profile="thorough",
            qdrant_url=f"http://127.0.0.1:{unused.getsockname()[1]}",
            rerank_model=str(tmp_path),
        )
        view, degraded = shown(agent, question="Who prescribed antibiotics?")
    assert (FACT in view, degraded) == (True, ["models", "qdrant"])
