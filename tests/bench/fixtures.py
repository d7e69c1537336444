"""Small data sets of the project's own, in the public sets' layouts."""

import json

import yaml

from tests.samples import prose


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in records))


def longmemeval_v2(data, trajectories=14, states=8, paragraphs=1):
    def state(trajectory, at):
        tree = f"[1] RootWebArea 'Depot {trajectory}'\n\t[2] button 'Lever {trajectory}-{at}'\n"
        return {
            "state_index": at,
            "step": at,
            "url": f"https://depot.example/{trajectory}/{at}",
            "action": "click('2')" if at else None,
            "thought": None,
            "accessibility_tree": f"{tree}\t[3] StaticText '{prose(paragraphs, at)}'\n\t[4] link 'Footer'",
            "screenshot": f"screenshots/{trajectory}/{at}.png",
        }

    folder, common = data / "longmemeval_v2", {"domain": "web", "environment": "depot"}
    write_lines(
        folder / "trajectories.jsonl",
        (
            common
            | {
                "id": f"t{at}",
                "goal": f"Pull lever {at}",
                "outcome": "success",
                "start_url": "https://depot.example",
            }
            | {"states": [state(at, each) for each in range(states)]}
            for at in range(trajectories)
        ),
    )
    asked = [
        (
            "q1",
            "static",
            "Which button is on depot 1's first page?",
            "Lever 1-0",
            "norm_phrase_set_match|lower=true",
        ),
        ("q2", "procedure", "Which comes first? A. the button B. the link", "A", "mc_choice_match"),
        ("q3", "gotchas", "What goes wrong at the depot?", "Nothing", "llm_gotchas_checker"),
    ]
    fields = ("id", "question_type", "question", "answer", "eval_function")
    write_lines(
        folder / "questions.jsonl",
        (common | {"image": None} | dict(zip(fields, each, strict=True)) for each in asked),
    )
    write_lines(
        folder / "haystacks/lme_v2_small.json",
        [{each[0]: [f"t{at}" for at in range(trajectories)] for each in asked}],
    )
    return data


def locomo(data):
    def sample(number):
        turns = [{"speaker": "Ada", "dia_id": "D1:1", "text": f"I bought {number} kites."}]
        questions = [
            {
                "question": f"How many kites, take {at}?",
                "answer": number,
                "evidence": ["D1:1"],
                "category": 1 + at % 4,
            }
            for at in range(8)
        ]
        unanswerable = {"question": "Why?", "adversarial_answer": "Wind", "evidence": [], "category": 5}
        return {
            "conversation": {"session_1_date_time": "1 May 2024", "session_1": turns},
            "qa": [*questions, unanswerable],
        }

    write_lines(data / "locomo/locomo10.json", [[sample(each) for each in range(10)]])
    return data


def matrix_file(folder, workload, **changes):
    matrix = {
        "engine": {"command": ["scripts/vllm-cpu.sh", "serve", "{model}", "{port}"]},
        "models": {"small": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "options": {"temperature": 0}}},
        "arms": {"direct": {"kind": "direct"}, "fast": {"kind": "gateway", "settings": {"profile": "fast"}}},
        "workloads": {"w": {"models": ["small"], "arms": ["direct", "fast"]} | workload},
    }
    (path := folder / "matrix.yaml").write_text(yaml.safe_dump(matrix | changes))
    return path
