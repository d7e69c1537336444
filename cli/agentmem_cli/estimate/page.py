"""The estimate as one page to hand on. It loads nothing, and holds no text or name from the transcripts."""

from collections.abc import Iterable
from html import escape

from agentmem_cli.estimate import telling
from agentmem_kv.text import JsonObject

_ARMS = {"direct": ("Without", "#8a8f98"), "gateway": ("With the gateway", "#2563eb")}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 720px; margin: 2em auto; padding: 0 1em; }
td, th { padding: 2px 16px 2px 0; text-align: right; } :is(td, th):first-child { text-align: left; }
svg { width: 100%; font-size: 12px; }
"""


def page(found: JsonObject) -> str:
    table = _cells("th", telling.HEADER) + "".join(_cells("td", row) for row in telling.rows(found))
    sections = telling.sections(found)
    if count := len(found["problems"]):
        sections["Notes"].append(f"Transcripts that could not be replayed whole: {count:,}.")
    lists = (
        f"<h2>{title}</h2><ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"
        for title, lines in sections.items()
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>AgentMem-KV'
        f" estimate</title><style>{_STYLE}</style>"
        "<h1>What AgentMem-KV would save</h1><p>An estimate from"
        f" {telling.heading(found)}.</p><table>{table}</table>"
        "<h2>Steps a minute, on a model of one"
        f" GPU</h2>{_curves(found)}<h2>Tokens</h2>{_bars(found)}{''.join(lists)}</html>\n"
    )


def _cells(tag: str, texts: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"


def _text(x: float, y: float, text: object, anchor: str = "start", colour: str = "currentColor") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def _curves(found: JsonObject) -> str:
    most_people = found["gateway"]["curve"][-1][0]
    most_steps = max(steps for arm in _ARMS for _, steps in found[arm]["curve"]) or 1
    parts = ['<path d="M30 10V250H600" fill="none" stroke="#bbb"/>', _text(315, 288, "People", "middle")]
    for at, (arm, (label, colour)) in enumerate(_ARMS.items()):
        curve = found[arm]["curve"]
        points = [
            (30 + 550 * people / most_people, 250 - 210 * steps / most_steps) for people, steps in curve
        ]
        line = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
        parts += [f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="3"/>']
        parts += [_text(45, 40 - 18 * at, label, colour=colour)]
        for (x, y), (people, steps) in zip(points, curve, strict=True):
            parts += [_text(x, y + (-10 if at else 18), steps, "middle", colour)]
            parts += [_text(x, 268, people, "middle")] if at else []
    return f'<svg viewBox="0 0 620 295" role="img" aria-label="Steps by people">{"".join(parts)}</svg>'


def _bars(found: JsonObject) -> str:
    parts = []
    for row, (name, title) in enumerate(
        {"prompt_tokens": "Prompts", "uncached_tokens": "Uncached prefill"}.items()
    ):
        most = max(found[arm][name] for arm in _ARMS)
        parts.append(_text(0, 26 + 56 * row, title))
        for at, (arm, (_, colour)) in enumerate(_ARMS.items()):
            y, width = 56 * row + 22 * at, 400 * found[arm][name] / most
            parts.append(f'<rect x="110" y="{y}" width="{width:.0f}" height="19" fill="{colour}"/>')
            parts.append(_text(116 + width, y + 14, f"{found[arm][name]:,}"))
    return (
        f'<svg viewBox="0 0 620 105" role="img" aria-label="Tokens with and without">{"".join(parts)}</svg>'
    )
