"""Turns: a prompt, the work that it led to, and the final answer. A session's times give their order."""

from dataclasses import dataclass

import numpy as np

from agentmem_retriever.memory.rows import Role
from agentmem_retriever.memory.scope import Scope


@dataclass(frozen=True)
class Turn:
    """Rows, whether or not the searcher may read them."""

    prompt: int | None
    answer: int | None


def turn_of(scope: Scope, row: int) -> Turn:
    rows = scope.rows
    same = np.flatnonzero(scope.session_of_row == scope.session_of_row[row])
    same = same[(rows["owner"][same] == rows["owner"][row]) & (rows["role"][same] != Role.none)]
    same = same[np.argsort(rows["time_ms"][same], kind="stable")]
    roles, at = rows["role"][same], int(np.flatnonzero(same == row)[0])
    # Memories of earlier releases do not say which replies are remarks. A result follows a remark.
    is_answer = (roles == Role.answer) & (np.append(roles[1:], Role.none) < Role.result)
    is_prompt = roles == Role.prompt
    # A prompt that was said again is stored only once. Its answer here then has none.
    before = np.flatnonzero(is_prompt[: at + 1] | np.append(is_answer[:at], False))
    after = at + np.flatnonzero(is_answer[at:] | np.insert(is_prompt[at + 1 :], 0, False))
    return Turn(
        int(same[before[-1]]) if len(before) and is_prompt[before[-1]] else None,
        int(same[after[0]]) if len(after) and is_answer[after[0]] else None,
    )
