"""Telling the user's own words from what an agent's client adds in the user's name.

Views, folds, capture, hooks and import all ask here. Hooks must start quickly, so this imports only `re`.
"""

import re

_TAGS = (
    # Claude Code
    "system-reminder|task-notification|local-command-(?:caveat|stdout|stderr)|command-message"
    "|bash-(?:stdout|stderr)|ide_(?:selection|opened_file|diagnostics)|user-prompt-submit-hook"
    "|available-deferred-tools|teammate-message"
    # Codex
    "|environment_context|user_instructions|turn_aborted|subagent_notification|user_shell_command"
    r"|skill(?=>\s{0,9}<name>)"
)
# A client's block starts a line, or follows another. A tag inside a sentence is the user's, who speaks of it.
_OPENING = re.compile(
    rf"(?:^|(?<=</system-reminder>)|(?<=</bash-stdout>))[ \t]{{0,40}}(?:<({_TAGS})(?: [^<>\n]{{0,300}})?>"
    r"|# AGENTS\.md instructions.{0,500}\n\s{0,9}<(INSTRUCTIONS)>)",
    re.MULTILINE,
)
_INTERRUPTION = re.compile(r"^\[Request interrupted by user[ \w]{0,30}\]\n?", re.MULTILINE)
# Messages that are wholly the client's, and have no tag.
_UNTAGGED = (
    "Stop hook feedback:",  # Claude Code
    "Base directory for this skill:",  # Claude Code
    "This session is being continued from a previous conversation",  # Claude Code
    "Another language model started to solve this problem",  # Codex
    "# AGENTS.md instructions",  # Codex
)
# What the user types while the model works comes inside a reminder.
_RELAYED = re.compile(
    r"\s*The user sent [^\n]{0,30}message[^\n]{0,100}:\n(.*?)"
    r"(?:\n\n(?:IMPORTANT: After completing|Please address this message|This is how Claude Code).*)?",
    re.DOTALL,
)
# A slash command is the user's only if it has arguments. Without, it steers the client.
_COMMAND = re.compile(
    r"<command-name>([^<>]{0,200})</command-name>\s*(?:<command-args>([^\0]{0,20000}?)</command-args>)?"
)


def users_words(text: str) -> str:
    """What a person wrote of a message in the user's role. Empty if the client wrote all of it."""
    kept, at, unclosed, text = list[str](), 0, set[str](), _INTERRUPTION.sub("", text)
    for opening in _OPENING.finditer(text):
        tag = opening[1] or opening[2]
        if opening.start() < at or tag in unclosed:
            continue
        if (end := _end_of_block(text, tag, opening.end())) < 0:
            unclosed.add(tag)
            continue
        kept.append(text[at : opening.start()])
        if relayed := _RELAYED.fullmatch(text, opening.end(), end):
            kept.append(relayed[1])
        at = end + len(f"</{tag}>")
    pieces = [piece for piece in (*kept, text[at:]) if not piece.lstrip().startswith(_UNTAGGED)]
    words = "\n".join(filter(None, map(str.strip, pieces))) if kept else "".join(pieces)
    if words.lstrip().startswith("<command-name>"):
        return _COMMAND.sub(lambda found: f"{found[1]} {found[2]}" if found[2] else "", words, 1).strip()
    return words


def _end_of_block(text: str, tag: str, start: int) -> int:
    """Where the block's closing tag stands, or -1. A file that the block quotes may mention that tag."""
    closing = f"</{tag}>"
    first_line = text[start : start + 1000].partition("\n")[0]
    if closing in first_line:
        return start + first_line.index(closing)
    at_line_end = re.compile(rf"{re.escape(closing)}[ \t]*\r?$|^{re.escape(closing)}", re.MULTILINE)
    if (first := text.find(closing, start)) < 0:
        return first
    # Where the next block opens, this one has ended.
    following = text.find(f"\n<{tag}>", first)
    found = at_line_end.search(text, first, len(text) if following < 0 else following)
    return found.start() if found else first
