"""The monitor on a real vLLM whose model has a sliding window, and whose cache has a lower tier."""

import json
import re

import pytest

from agentmem_bench.stack import Stack
from tests.real.engines import BLOCK_TOKENS, watched_vllm
from tests.real.test_monitor import chat, state
from tests.samples import prose, user
from tests.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]

WINDOW_TOKENS = 128
LAYERS = {
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": WINDOW_TOKENS,
}
OFFLOADING = {
    "kv_connector": "OffloadingConnector",
    "kv_role": "kv_both",
    "kv_connector_extra_config": {
        "spec_name": "Spec",
        "spec_module_path": "offloading",
        "cpu_bytes_to_use": 60_000_000,
    },
}


def test_groups_and_tiers_agree_with_the_engine():
    flags = ["--hf-overrides", json.dumps(LAYERS), "--kv-transfer-config", json.dumps(OFFLOADING)]
    with (
        watched_vllm([*flags, "--max-model-len", "4096"], {}) as (url, engine),
        Stack(url, profile="fast") as gateway,
    ):
        until(lambda: state(gateway).get("sources") == ["block_trace", "events", "metrics"])

        def ask(seed):
            """The prompt's whole blocks, the tokens that were cached, and the monitor's groups and tiers."""
            since_ms = gateway.client.call("/v1/kv")["time_ms"]
            usage = chat(gateway, [user(prose(18, seed))], max_tokens=1)["usage"]
            until(lambda: state(gateway)["active_blocks"] == 0)
            report = gateway.client.call(f"/v1/kv?since_ms={since_ms}")["engines"][0]
            return (
                usage["prompt_tokens"] // BLOCK_TOKENS,
                usage["prompt_tokens_details"]["cached_tokens"],
                {group["kind"]: group for group in report["groups"]},
                {tier["name"]: tier for tier in report["tiers"]},
            )

        page = engine.request("GET", "/metrics").content.decode()
        capacity = int(re.search(r'kv_cache_size_tokens="(\d+)"', page)[1])
        assert state(gateway)["capacity_tokens"] == capacity < 299 * BLOCK_TOKENS

        ask(0)
        blocks, cached, groups, tiers = ask(0)
        expected = {"full_attention": blocks, "sliding_window": WINDOW_TOKENS // BLOCK_TOKENS}
        assert cached == blocks * BLOCK_TOKENS == tiers["device"]["hit_tokens"]
        assert {kind: group["hit_blocks"] for kind, group in groups.items()} == expected
        assert {kind: group["cached_blocks"] for kind, group in groups.items()} == expected
        assert groups["sliding_window"]["sliding_window_tokens"] == WINDOW_TOKENS
        assert tiers["device"]["cached_blocks"] == tiers["host"]["cached_blocks"] == sum(expected.values())

        assert sum(ask(seed)[3]["device"]["evicted_blocks"] for seed in range(1, 13)) >= blocks
        _, cached, _, tiers = ask(0)
        assert (cached, tiers["device"]["hit_tokens"]) == (blocks * BLOCK_TOKENS, 0)
        assert tiers["host"]["hit_tokens"] == cached
        assert not gateway.client.call("/v1/kv")["pressure"]["under_pressure"]
