"""Transcripts: turns that start with their speaker, under the dates or titles that part them."""

import re
from collections import Counter
from itertools import pairwise

from agentmem_retriever.units.document import NONE, Document, Source, Unit
from agentmem_retriever.units.splitting import pieces
from agentmem_retriever.units.turns import LAYOUT, add_turn
from agentmem_retriever.wording import counted, listed

_STAMP = r"(?:\[[^\]\n]{1,40}\]|\(?\d[\d:/.,\s-]{3,22}(?:[AaPp][Mm])?\)?(?: -)?)\s?"
_NAME = r"[^\W\d_][\w.'’-]{0,24}(?: [\w.'’-]{1,24}){0,2}?"
# <ada> text, **Ada** (10:02): text, or a name and a time with the text on the next line.
_TURN = re.compile(
    rf"(?:{_STAMP})?(?:<({_NAME})>\s|\*{{0,2}}({_NAME})\*{{0,2}}"
    r"(?:\s+[(\[]?\d\d?:\d\d(?::\d\d)?\s?(?:[AaPp][Mm])?[)\]]?\s*$"
    r"|(?: ?[(\[][^)\]\n]{1,40}[)\]])?(?::\*{0,2}(?:\s|$)|：)))"
)
_CUE = re.compile(r"((?:\d\d:)?\d\d:\d\d)[.,]\d{3} --> ")
_VOICE = re.compile(r"<v ([^>]{1,60})>")
_NOT_SPEAKERS = {"trace", "debug", "info", "notice", "warn", "warning", "error", "fatal", "critical", "note"}
_SENTENCE = re.compile(r"[^\W\d_]+ [^\W\d_]+,? [^\W\d_]+|[\u3040-\u9fff\uac00-\ud7af]{4}")
_DIVIDER = re.compile(r"#|[=*-]{3}|.*\d")
_MAX_HEADING_CHARS = 100
_SAMPLE_LINES = 600


def read(source: Source) -> Document | None:
    lines = _without_cues(source.lines) if source.share(_CUE.match) > 0.2 else source.lines
    starts = [*map(_TURN.match, lines[:_SAMPLE_LINES])]
    if not _speakers(lines[:_SAMPLE_LINES], starts):
        return None
    starts += map(_TURN.match, lines[_SAMPLE_LINES:])
    speakers = Counter(found[1] or found[2] for found in starts if found)
    if speakers.total() < len(lines) / 2:
        # Where turns run over many lines, a rare label is part of what is said.
        least = speakers.most_common(1)[0][1] / 5
        starts = [found if found and speakers[found[1] or found[2]] >= least else None for found in starts]
        speakers = Counter(found[1] or found[2] for found in starts if found)
    document, heading = Document("", LAYOUT), NONE
    edges = [at for at, found in enumerate(starts) if found or at == 0 or _is_heading(lines, starts, at)]
    for start, end in pairwise([*edges, len(lines)]):
        text = "\n".join(lines[start:end]).strip()
        if found := starts[start]:
            add_turn(document, Unit(text, heading, speaker=found[1] or found[2]), found.end())
        elif len(text) > 2 * _MAX_HEADING_CHARS:
            document.units += [Unit(piece) for piece in pieces(text)]
        elif text:
            heading = document.add(Unit(text))
    names = listed("", [name for name, _ in speakers.most_common()], 80)[2:]
    document.shape = f"dialogue of {names}, {counted(speakers.total(), 'turn')}"
    return document


def _without_cues(lines: list[str]) -> list[str]:
    """Subtitles as turns, each with the time at which it starts."""
    turns, stamp = [], ""
    for line in lines:
        if cue := _CUE.match(line):
            stamp = f"[{cue[1]}] "
        elif line.strip() and not line.strip().isdigit():
            turns.append(stamp + _VOICE.sub(r"\1: ", line).removesuffix("</v>"))
            stamp = ""
    return turns


def _speakers(lines: list[str], starts: list[re.Match[str] | None]) -> bool:
    turns = [
        (found[1] or found[2], line[found.end() : 400] or ("" if following[:1] in " -" else following[:400]))
        for (line, following), found in zip(pairwise([*lines, ""]), starts, strict=True)
        if found
    ]
    counts = Counter(name for name, _ in turns)
    regulars = {
        name for name, count in counts.most_common(12) if count >= 3 and name.lower() not in _NOT_SPEAKERS
    }
    spoken = [(name, said) for name, said in turns if name in regulars]
    if len(regulars) < 2 or len(spoken) < max(6, len(turns) * 0.6, len(lines) / 25):
        return False
    # Labels that always come in the same order are the fields of records.
    if len(regulars) > 2 and len({(a, b) for (a, _), (b, _) in pairwise(spoken)}) <= len(regulars):
        return False
    return sum(bool(_SENTENCE.search(said)) for _, said in spoken) >= len(spoken) * 0.6


def _is_heading(lines: list[str], starts: list[re.Match[str] | None], at: int) -> bool:
    line = lines[at].strip()
    if not line or len(line) > _MAX_HEADING_CHARS or line[-1] in ".!?。" or not _DIVIDER.match(line):
        return False
    following = next((n for n in range(at + 1, min(at + 3, len(lines))) if lines[n].strip()), None)
    return following is not None and starts[following] is not None
