// The plots. A figure that is not known leaves a gap.

import { clock, compact, count, duration, html, percent, svg, UNKNOWN } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [320, 104, 44, 6, 88];
const sum = (rows, name) =>
  rows.some((row) => name in row) ? rows.reduce((total, row) => total + (row[name] ?? 0), 0) : NaN;

const overTime = ({ since_ms, until_ms }) => ({ start: since_ms, end: until_ms, label: clock });

// Each layer is {name, tone, bars: [{from, to, value, link}]}. Later layers are drawn over earlier ones.
export function chart({ title, headline, note, more, layers, format, exact = format, axis, ceiling, width = WIDTH }) {
  const values = layers.flatMap((layer) => layer.bars.map((bar) => bar.value)).filter(Number.isFinite);
  const top = ceiling ?? Math.max(1, ...values);
  const x = (at) => LEFT + ((width - LEFT) * Math.max(0, at - axis.start)) / (axis.end - axis.start);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / top;
  const label = (text, attributes) => svg("text", { "text-anchor": "end", ...attributes }, text);
  const bar = (layer, { from, to, value, link }) =>
    svg(
      "rect",
      {
        class: layer.tone,
        x: x(from),
        width: Math.max(1.5, x(to) - x(from) - 1),
        y: Math.min(y(value), BOTTOM - 1),
        height: Math.max(1, BOTTOM - y(value)),
        onclick: () => link && (location.hash = link),
      },
      svg("title", {}, `${axis.label(from)} · ${layer.name}: ${exact(value)}`),
    );
  return html(
    "figure",
    { class: "card" },
    html("figcaption", {},
      html("h2", {}, title),
      html("strong", {}, headline),
      html("span", { class: "muted" }, note),
      more?.filter(Boolean).map((line) => html("div", { class: "muted" }, line)),
    ),
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `${title}: ${headline}` },
      [0, top / 2, top].map((value) => [
        svg("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
        values.length && value !== top / 2 && label(format(value), { x: LEFT - 5, y: y(value) + 3 }),
      ]),
      layers.map((layer) => layer.bars.filter((each) => Number.isFinite(each.value)).map((each) => bar(layer, each))),
      label(axis.label(axis.start), { x: LEFT, y: HEIGHT - 3, "text-anchor": "start" }),
      label(axis.label(axis.end), { x: width, y: HEIGHT - 3 }),
    ),
    html("div", { class: "legend" }, layers.map((layer) => html("span", { class: layer.tone }, layer.name))),
  );
}

// Takes a function from a figure's name to its value.
export function hiddenCost(figure) {
  if (!figure("extra_rounds")) return null;
  const [calls, read, uncached, written] = ["rounds", "prompt_tokens", "uncached_tokens", "written_tokens"].map((name) =>
    count(figure(`extra_${name}`)),
  );
  return `Hidden rounds cost ${calls} more engine ${calls === "1" ? "call" : "calls"}: ` +
    `${read} prompt tokens, ${uncached} of them not cached, and ${written} written.`;
}

function activeKv(report, axis) {
  const engines = (report?.engines ?? []).filter((engine) => engine.window?.peak_source);
  const peak = (engine) => engine.window.peak_active_blocks;
  const sampled = engines.some((engine) => engine.window.peak_source === "sampled");
  engines.sort((a, b) => peak(b) - peak(a));
  const note = sampled ? "at the sampled peak, which may be too low" : "at the exact peak";
  return chart({
    title: "Active KV, all tenants",
    headline: engines.length ? `${count(peak(engines[0]))} blocks` : UNKNOWN,
    note: engines.length ? note : report === null ? "the monitor is not answering" : report && "the engine reports none",
    layers: engines.map((engine, at) => ({
      name: engine.name,
      tone: ["strong", "warm", "faint"][at % 3],
      bars: engine.series.map((part) => ({ from: part.from_ms, to: part.to_ms, value: part.peak_active_blocks })),
    })),
    format: compact,
    axis,
  });
}

export function charts(overview, report) {
  const { series, step_ms: step } = overview;
  const axis = overTime(overview);
  const layer = (name, tone, valueOf) => ({
    name,
    tone,
    bars: series.map((row) => {
      const from = overview.since_ms + row.part * step;
      return { from, to: from + step, value: valueOf(row) };
    }),
  });
  const [before, after, prompt, cached, requests, failed] = [
    "tokens_before", "tokens_after", "prompt_tokens", "cached_tokens", "requests", "failed",
  ].map((name) => sum(series, name));
  const mean = (name) => series.reduce((total, row) => total + row[name] * row.requests, 0) / requests;
  return [
    chart({
      title: "Tokens saved",
      headline: count(before - after),
      note: before ? `${percent(1 - after / before)} of what clients sent` : "no answered requests",
      more: [
        after > before && "Below zero: the recall tool, evidence and memories added more than was left out.",
        hiddenCost((name) => sum(series, name)),
        failed && `${count(failed)} failed, and ${failed === 1 ? "is" : "are"} not counted.`,
      ],
      layers: [layer("sent", "faint", (row) => row.tokens_before), layer("seen", "strong", (row) => row.tokens_after)],
      format: compact,
      axis,
    }),
    chart({
      title: "Cache hit rate",
      headline: percent(cached / prompt),
      note: Number.isFinite(cached) ? `of ${count(prompt)} prompt tokens` : requests ? "the engine reports none" : "",
      layers: [layer("cached", "strong", (row) => row.cached_tokens / row.prompt_tokens)],
      format: percent,
      ceiling: 1,
      axis,
    }),
    activeKv(report, axis),
    chart({
      title: "Latency",
      headline: duration(mean("mean_ms")),
      note: requests ? `mean, ${duration(mean("mean_own_ms"))} of it outside the engine` : "",
      layers: [
        layer("slowest", "faint", (row) => row.max_ms),
        layer("mean", "strong", (row) => row.mean_ms),
        layer("gateway", "warm", (row) => row.mean_own_ms),
      ],
      format: duration,
      axis,
    }),
  ];
}
