"""A store that a release wrote opens whole, and its conversations go on with that release's prompts."""

import gzip
import hashlib
import json
import re
from pathlib import Path

import pytest

from tests.released.make_store import KEY, SETTINGS
from tests.store.test_transfer import command

TESTS = Path(__file__).parents[1]
RELEASES = sorted(path.name.removesuffix(".sqlite.gz") for path in TESTS.glob("released/*.sqlite.gz"))


def contents(entry):
    """All that the log holds of a request, apart from how the page lays it out."""
    steps = entry["steps"]
    seen = [message | {"added": None} for step in steps for message in step["seen"]]
    layout = {"conversation": entry["conversation"][:8], "key": "", "run": ""}
    return entry | layout | {"steps": ([step["sent"] for step in steps], seen)}


def test_no_stored_sample_has_been_made_again():
    listed = dict(line.split()[::-1] for line in (TESTS / "released/SHA256SUMS").read_text().splitlines())
    samples = [*TESTS.glob("store/formats/*.gz"), *TESTS.glob("released/*.gz")]
    found = {str(path.relative_to(TESTS)): hashlib.sha256(path.read_bytes()).hexdigest() for path in samples}
    assert found == listed


@pytest.mark.parametrize("release", RELEASES)
def test_a_release_s_store_goes_on_with_the_same_bytes(start, settings, release):
    stored = gzip.decompress((TESTS / f"released/{release}.sqlite.gz").read_bytes())
    expected = json.loads(gzip.decompress((TESTS / f"released/{release}.json.gz").read_bytes()))
    assert command(settings, "import", "-", content=stored).returncode == 0
    agent = start(**SETTINGS | settings.model_dump(mode="json", exclude_unset=True))
    client = agent.stack.client
    assert client.request("GET", "/v1/memories/export?scope=shop", headers=KEY).json() == expected["memories"]
    for request_id, entry in expected["log"].items():
        shown = client.request("GET", f"/ui/api/requests/{request_id}", headers=KEY).json()
        assert contents(shown) == contents(entry)
    for turn in expected["turns"]:
        agent.engine.received.clear()
        response = client.request("POST", "/v1/chat/completions", turn["request"], KEY | turn["headers"])
        assert (response.status, [json.dumps(prompt) for prompt in agent.prompts]) == (200, [turn["prompt"]])
        for digits in re.findall(r"mem://(\w{12})", turn["prompt"]):
            original = client.request("GET", f"/v1/refs/{digits}", headers=KEY).content
            assert hashlib.sha256(original).hexdigest().startswith(digits)
