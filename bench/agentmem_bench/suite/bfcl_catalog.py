"""Lists BFCL's episodes as JSON. It runs in the harness's own environment, so it imports nothing of ours."""

import json
import sys
from importlib.metadata import version
from typing import Any

from bfcl_eval.constants.eval_config import PROMPT_PATH
from bfcl_eval.utils import load_dataset_entry, load_ground_truth_entry


def episodes(category: str) -> list[dict[str, Any]]:
    truth = {each["id"]: each["ground_truth"] for each in load_ground_truth_entry(category)}
    return [
        {
            "id": entry["id"],
            "needs": entry.get("depends_on", []),
            "turns": [
                [each["content"] for each in turn if each["role"] == "user"] for turn in entry["question"]
            ],
            "parameters": {
                each["name"]: list(each["parameters"]["properties"]) for each in entry["function"]
            },
            "truth": truth.get(entry["id"], []),
        }
        for entry in load_dataset_entry(category)
    ]


if __name__ == "__main__":
    found = {"version": version("bfcl-eval"), "data": str(PROMPT_PATH)}
    print(json.dumps(found | {"episodes": {category: episodes(category) for category in sys.argv[1:]}}))
