"""Questions that no excerpt can answer, each with the one recall call that does."""

import json
from collections import Counter
from pathlib import Path

from agentmem_bench.datasets import outputs
from agentmem_bench.report import print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack

# For each file, the SQL for its computed questions, in their order. The gateway gives the answers.
_QUERIES = {
    "flutter_test_events.jsonl": [
        "SELECT count(*) FROM data WHERE result = 'success' AND NOT hidden",
        "SELECT count(*) FROM data WHERE test_name LIKE 'InheritedProvider%'",
    ],
    "github_search_repositories.json": [
        "SELECT sum(open_issues) FROM data",
        "SELECT count(*) FROM data WHERE default_branch = 'master'",
    ],
    "junit_pulsar_report.xml": [
        "SELECT name FROM data ORDER BY time DESC LIMIT 1",
        "SELECT count(*) FROM testcase WHERE time > 10",
    ],
    "k8s_pods_list.json": [
        "SELECT count(*) FROM data WHERE spec_nodeName = 'troubleshoot-demo-001'",
        "SELECT count(*) FROM data WHERE metadata_ownerReferences ->> '$[0].kind' = 'DaemonSet'",
    ],
    "k8s_prometheus_rule.yaml": [
        "SELECT count(alert) FROM rules WHERE labels_severity = 'critical'",
        "SELECT count(record) FROM rules",
    ],
    "kube_prometheus_manifests.diff": [
        "SELECT count(*) FROM data",
        "SELECT file FROM data ORDER BY added DESC LIMIT 1",
    ],
    "kubectl_get_pods_wide.txt": [
        "SELECT count(*) FROM data WHERE node = 'local-kind-multi-node-worker2'",
        "SELECT sum(CAST(restarts AS INT)) FROM data WHERE namespace = 'otel'",
    ],
    "pod_log_mixed_json_text.log": [
        "SELECT count(*) FROM data WHERE req_url = '/backend/api/checkout' AND msg = 'incoming request'",
        "SELECT count(*) FROM data WHERE responseTime > 5000",
    ],
    "prometheus_range_query.json": [
        "SELECT count(DISTINCT _parent) FROM values_ WHERE column2 > 0",
        "SELECT round(avg(column2), 2) FROM values_ JOIN data ON _parent = data.rowid"
        " WHERE metric_pod = 'azure-cns-vz6xw'",
    ],
    "pytest_numpy_verbose.log": [
        "SELECT count(*) FROM data WHERE text LIKE 'tests/test_classes.py::%'",
        "SELECT count(*) FROM data WHERE text LIKE '%::TestFromTxt::% PASSED%'",
    ],
    "seattle_weather_hourly.csv": [
        "SELECT max(temperature) FROM data",
        "SELECT round(avg(temperature), 1) FROM data WHERE date LIKE '2010-07%'",
    ],
    "usda_dairy_title_rows.csv": [
        "SELECT round(("
        + " + ".join(f'"{year}"' for year in range(2000, 2024))
        + ") / 24.0) FROM data WHERE label = 'Butter'",
        'SELECT count(*) FROM data WHERE "2000" IS NOT NULL AND "2023 6_text" = \'NA\'',
    ],
}


def run(data: Path, tokenizer: str) -> bool:
    """Prints each call with its answer, and returns whether all were right."""
    asked, rows = Counter[str](), []
    with ScriptedEngine() as engine, Stack(engine.url, tokenizer=tokenizer, profile="fast") as stack:
        for name, case in outputs.load_computed(data):
            asked[name] += 1
            for query in _QUERIES.get(name, [])[asked[name] - 1 :][:1]:
                function = {"name": "agentmem_recall", "arguments": json.dumps({"sql": query})}
                engine.replies.append(
                    {"role": "assistant", "tool_calls": [{"id": "recall001", "function": function}]}
                )
                stack.client.call("/v1/chat/completions", case.request() | {"model": MODEL})
                answer = engine.received[-1].body["messages"][-1]["content"].splitlines()[-1]
                rows.append([case.question, f"`{query}`", answer, "yes" if answer == case.gold[0] else "NO"])
    print_table(["Question", "`sql`", "Answer", "Right"], rows)
    right = sum(row[-1] == "yes" for row in rows)
    print(f"Of {asked.total()} computed questions, {len(rows)} have a call listed and {right} are right.\n")
    return right == len(rows)
