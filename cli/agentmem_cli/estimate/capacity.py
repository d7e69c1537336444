"""How much a team gets done on one modelled GPU."""

from collections.abc import Mapping
from dataclasses import replace

from agentmem_cli.simulation.fleet import DONE_SHARE, Figures, Fleet, Session
from agentmem_cli.simulation.gpu import Hardware
from agentmem_kv.settings import Settings

MOST_PEOPLE = 256
# The search runs many simulations, so each has only so many steps. But each person must get into a session.
_SEARCH_STEPS, _STEPS_EACH = 2000, 10


class Capacity:
    def __init__(self, sessions: Mapping[int, Session], hardware: Hardware, *, takes_turns: bool) -> None:
        self._hardware, self._settings = hardware, Settings.model_validate({}) if takes_turns else None
        self._sessions = [_within(sessions[number], hardware.cache_tokens) for number in sorted(sessions)]
        self._steps = int(DONE_SHARE * sum(len(session.steps) for session in self._sessions))

    def figures(self, people: int, most_steps: int | None = None) -> Figures:
        steps = max(min(self._steps, most_steps or self._steps), _STEPS_EACH * people)
        owners = [str(number) for number in range(people)]
        return Fleet(self._hardware, 1, self._settings).run(self._sessions, owners, steps=steps)

    def people(self, wait_s: float) -> int:
        """The most whose mean wait for a step is no longer than this."""

        def is_served(people: int) -> bool:
            return self.figures(people, _SEARCH_STEPS).mean_wait_s() <= wait_s

        served, too_many = 0, 1
        while too_many <= MOST_PEOPLE and is_served(too_many):
            served, too_many = too_many, 2 * too_many
        while served < MOST_PEOPLE and too_many - served > 1:
            middle = (served + too_many) // 2
            served, too_many = (middle, too_many) if is_served(middle) else (served, middle)
        return served


def _within(session: Session, cache_tokens: int) -> Session:
    """An engine ends a reply where its cache is full."""
    room = cache_tokens - session.head_tokens
    steps = [
        replace(step, output_tokens=min(step.output_tokens, room - step.kept_tokens - step.new_tokens))
        for step in session.steps
    ]
    return replace(session, steps=steps)
