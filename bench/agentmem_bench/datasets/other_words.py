"""Questions that share no content word with their answers. A model wrote them for this project.

Each file of `other_words/` has 24 questions with their answers, and 120 other sentences of the same
kind. A result holds the sentences of two files, 288 in all, in one of several formats.
"""

import csv
import io
import json
import random
from collections.abc import Callable
from pathlib import Path

from agentmem_bench.datasets.case import Case

_FOLDER = Path(__file__).with_suffix("")
_TUNING = ("shops", "builds")


def _records(sentences: list[str]) -> str:
    rows = [
        {"id": 4000 + at, "date": f"2026-03-{at % 28 + 1:02}", "text": text}
        for at, text in enumerate(sentences)
    ]
    return json.dumps({"reports": rows}, ensure_ascii=False, indent=2)


def _table(sentences: list[str]) -> str:
    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    writer.writerow(["ticket", "status", "description"])
    writer.writerows([f"T-{700 + at}", ("open", "closed")[at % 2], text] for at, text in enumerate(sentences))
    return file.getvalue()


def _log(sentences: list[str]) -> str:
    return "\n".join(
        f"2026-03-02T{at // 60:02}:{at % 60:02}:07Z INFO node-{at % 7} {text}"
        for at, text in enumerate(sentences)
    )


def _markdown(sentences: list[str]) -> str:
    return "# Notes\n" + "".join(
        (f"\n## 2.{at // 12}.0\n\n" if at % 12 == 0 else "") + f"- {text}\n"
        for at, text in enumerate(sentences)
    )


def _dialogue(sentences: list[str]) -> str:
    return "\n".join(f"{('Host', 'Guest')[at % 2]}: {text}" for at, text in enumerate(sentences))


# For each file: the formats in which it is asked, and the file whose sentences stand beside its own.
_RESULTS: dict[str, tuple[tuple[Callable[[list[str]], str], ...], str]] = {
    "shops": ((_records, _dialogue), "builds"),
    "builds": ((_log, _markdown), "shops"),
    "tickets": ((_table,), "reviews"),
    "incidents": ((_log,), "chat"),
    "changes": ((_markdown,), "reviews"),
    "chat": ((_dialogue,), "changes"),
    "reviews": ((_records,), "incidents"),
}


def load(language: str) -> list[Case]:
    """The ranking was tuned on the English shops and builds only."""
    files = {
        path.name.partition(".")[0]: json.loads(path.read_bytes())
        for path in _FOLDER.glob(f"*.{language}.json")
    }
    cases = list[Case]()
    for name, (formats, beside) in _RESULTS.items():
        for write in formats if name in files else ():
            own, other = files[name], files[beside]
            sentences = [
                *own["others"],
                *other["others"],
                *(answer for _, answer in own["pairs"] + other["pairs"]),
            ]
            random.Random(name).shuffle(sentences)
            result, tuned_on = write(sentences), language == "en" and name in _TUNING
            cases += (
                Case(question, "fetch_entries", {}, result, (answer,), tuned_on)
                for question, answer in own["pairs"]
            )
    return cases
