"""The estimate in words, for the terminal and for the page."""

from rich.console import Console
from rich.table import Column, Table

from agentmem_cli.estimate import prompts
from agentmem_cli.estimate.capacity import MOST_PEOPLE
from agentmem_kv.text import JsonObject, printable

HEADER = ("", "Without", "With the gateway", "")
SOURCES = {
    prompts.SHORTER: "Shorter forms, such as fewer line numbers",
    prompts.POINTERS: "Results with pointers to what the prompt already has",
    prompts.VIEWS: "Views of long data, and references to repeats",
    prompts.ADDED: "The recall tool, and evidence for later questions",
}
_NAMED_PROBLEMS = 20


def heading(found: JsonObject) -> str:
    return f"{found['sessions']:,} sessions with {found['steps']:,} steps"


def rows(found: JsonObject) -> list[tuple[str, str, str, str]]:
    direct, gateway, team = found["direct"], found["gateway"], found["team"]

    def row(label: str, name: str, unit: str = "") -> tuple[str, str, str, str]:
        before, after = direct[name], gateway[name]
        return label, f"{before:,}{unit}", f"{after:,}{unit}", f"{after / before - 1:+.0%}" if before else ""

    most = " or more" if gateway["people"] == MOST_PEOPLE else ""
    blind = f"{gateway['blind_steps']:,} of {gateway['steps_that_use_a_result']:,}"
    return [
        row("Prompt tokens", "prompt_tokens"),
        row("Uncached prefill", "uncached_tokens"),
        ("Blind steps", "0", blind, ""),
        (
            f"People on one GPU, waiting {found['wait_s']:g} s a step",
            str(direct["people"]),
            f"{gateway['people']}{most}",
            "",
        ),
        row(f"Steps a minute of {team} people", "steps_a_minute"),
        row("Their mean wait for a step", "mean_wait_s", " s"),
    ]


def sections(found: JsonObject) -> dict[str, list[str]]:
    direct, gateway = found["direct"], found["gateway"]
    sources = [
        f"{SOURCES[name]}: {-tokens / direct['prompt_tokens']:+.1%} of the prompt tokens."
        for name, tokens in gateway["saved_tokens"].items()
        if tokens
    ]
    sources.append(
        f"Smaller prompts alone take {found['team']} people from {direct['steps_a_minute']} steps a minute to"
        f" {gateway['steps_a_minute_without_turns']}. Taking turns makes that {gateway['steps_a_minute']}."
    )
    notes = [
        "A step is blind if its reply used a name or a line that the gateway had not shown. The model"
        " could still recall it."
    ]
    if not gateway["people"]:
        notes.append(
            f"Even alone, a person waits more than {found['wait_s']:g} s for a step. Try a larger --wait."
        )
    return {"Where the saving comes from": sources, "Assumed": found["assumptions"], "Notes": notes}


def show(found: JsonObject) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    table = Table(
        HEADER[0], *(Column(title, justify="right") for title in HEADER[1:]), box=None, pad_edge=False
    )
    for row in rows(found):
        table.add_row(*row)
    console.print(heading(found), style="bold")
    console.print(table)
    for title, lines in sections(found).items():
        console.print(f"\n{title}", style="bold")
        console.print("\n".join(f"- {line}" for line in lines), soft_wrap=True)
    if problems := found["problems"]:
        console.print(f"\nTranscripts that could not be replayed whole: {len(problems):,}", style="bold")
        for each in problems[:_NAMED_PROBLEMS]:
            console.print(printable(f"- {each['file'] or 'A transcript'}: {each['problem']}"), soft_wrap=True)
        if problems[_NAMED_PROBLEMS:]:
            console.print("--json names them all.")
