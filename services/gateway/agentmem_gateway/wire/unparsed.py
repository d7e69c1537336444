"""A call to the gateway's hidden tool that the engine left in a reply's text.

vLLM returns a call as text if the call is cut short, is not valid JSON, or lacks its tags.
"""

import re


def split_unparsed_call(text: str, tool_name: str) -> tuple[str, str] | None:
    """Returns the text before the call, and the text after the tool's name."""
    found = re.search(rf'(?:<tool_call>|\A)\s*\[?\s*(?:\{{\s*"name"\s*:\s*"|<function=){tool_name}\b', text)
    return (text[: found.start()], text[found.end() :]) if found else None


def visible_text(text: str, tool_name: str) -> str:
    split = split_unparsed_call(text, tool_name)
    return split[0] if split else text


class TextGate:
    """Lets one streamed text through, but holds back what may be the start of such a call."""

    def __init__(self, tool_name: str) -> None:
        self._tool_name, self._held, self._at_start, self._is_shut = tool_name, "", True, False
        bare = [
            f"{bracket}{start}{tool_name}" for bracket in ("", "[") for start in ('{"name":"', "<function=")
        ]
        self._bare, self._tagged = bare, [f"<tool_call>{start}" for start in bare]

    def add(self, piece: str) -> str:
        """Returns the text that may go to the client now."""
        if self._is_shut:
            return ""
        text = self._held + piece
        # A mark that no call starts with stands in for the text that has gone.
        lead = "" if self._at_start else "."
        if (split := split_unparsed_call(lead + text, self._tool_name)) and split[1]:
            self._held, self._is_shut = "", True
            return split[0][len(lead) :]
        start = self._possible_start(text)
        self._held, self._at_start = text[start:], self._at_start and not start
        return text[:start]

    def end(self) -> str:
        """The text has ended. Returns what was held back for nothing."""
        lead, held, self._held = "" if self._at_start else ".", self._held, ""
        return visible_text(lead + held, self._tool_name)[len(lead) :]

    def _possible_start(self, text: str) -> int:
        if self._at_start and _opens(text, self._bare):
            return 0
        starts = (found.start() for found in re.finditer("<", text))
        return next((start for start in starts if _opens(text[start : start + 500], self._tagged)), len(text))


def _opens(text: str, spellings: list[str]) -> bool:
    letters = "".join(text.split())
    return any(spelling.startswith(letters) for spelling in spellings)
