"""The profiles, with the real embedding and rerank models."""

import re
import shutil
import socket
import time
from itertools import count

import pytest

from tests.samples import calls, lookup, prose, recall, reference, says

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


def test_on_a_cpu_auto_keeps_the_models_out_of_views_unless_a_setting_asks(start):
    agent = start(profile="auto", device="cpu")
    agent.stack.wait_for_models()
    assert shown(agent)[1] == []
    page = agent.stack.client.request("GET", "/metrics").content.decode()
    runs = dict(re.findall(r'stage_duration_seconds_count{stage="(\w+)"} (\d+)', page))
    assert [runs[stage] for stage in ("lexical", "dense", "rerank", "embed")] == ["1", "0", "0", "0"]


def test_auto_adds_dense_search_once_the_vectors_are_there(start):
    agent = start(profile="auto", deadline_ms=10_000)
    agent.stack.wait_for_models()
    assert FACT not in shown(agent)[0]
    for attempt in count():
        if FACT in shown(agent, user=f"user {attempt}")[0]:
            break
        assert attempt < 120
        time.sleep(0.5)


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
