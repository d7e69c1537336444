// The four plots. A figure that is not known leaves a gap.

import { clock, compact, count, duration, html, percent, svg, UNKNOWN } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [320, 104, 44, 6, 88];
const sum = (rows, name) =>
  rows.some((row) => name in row) ? rows.reduce((total, row) => total + (row[name] ?? 0), 0) : NaN;

// Each layer is {name, tone, bars: [{from, to, value}]}. Later layers are drawn over earlier ones.
function chart({ title, headline, note, layers, format, range, ceiling }) {
  const values = layers.flatMap((layer) => layer.bars.map((bar) => bar.value)).filter(Number.isFinite);
  const top = ceiling ?? Math.max(1, ...values);
  const x = (ms) => LEFT + ((WIDTH - LEFT) * Math.max(0, ms - range.since_ms)) / (range.until_ms - range.since_ms);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / top;
  const label = (text, attributes) => svg("text", { "text-anchor": "end", ...attributes }, text);
  const bar = (layer, { from, to, value }) =>
    svg(
      "rect",
      {
        class: layer.tone,
        x: x(from),
        width: Math.max(1.5, x(to) - x(from) - 1),
        y: Math.min(y(value), BOTTOM - 1),
        height: Math.max(1, BOTTOM - y(value)),
      },
      svg("title", {}, `${clock(from)} · ${layer.name}: ${format(value)}`),
    );
  return html(
    "figure",
    { class: "card" },
    html("figcaption", {}, html("h2", {}, title), html("strong", {}, headline), html("span", { class: "muted" }, note)),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}: ${headline}` },
      [0, top / 2, top].map((value) => [
        svg("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
        values.length && value !== top / 2 && label(format(value), { x: LEFT - 5, y: y(value) + 3 }),
      ]),
      layers.map((layer) => layer.bars.filter((each) => Number.isFinite(each.value)).map((each) => bar(layer, each))),
      label(clock(range.since_ms), { x: LEFT, y: HEIGHT - 3, "text-anchor": "start" }),
      label(clock(range.until_ms), { x: WIDTH, y: HEIGHT - 3 }),
    ),
    html("div", { class: "legend" }, layers.map((layer) => html("span", { class: layer.tone }, layer.name))),
  );
}

function activeKv(report, range) {
  const engines = (report?.engines ?? []).filter((engine) => engine.window?.peak_source);
  const peak = (engine) => engine.window.peak_active_blocks;
  const sampled = engines.some((engine) => engine.window.peak_source === "sampled");
  engines.sort((a, b) => peak(b) - peak(a));
  const note = sampled ? "at the sampled peak, which may be too low" : "at the exact peak";
  return chart({
    title: "Active KV, all tenants",
    headline: engines.length ? `${count(peak(engines[0]))} blocks` : UNKNOWN,
    note: engines.length ? note : report ? "the engine reports none" : "the monitor is not answering",
    layers: engines.map((engine, at) => ({
      name: engine.name,
      tone: ["strong", "warm", "faint"][at % 3],
      bars: engine.series.map((part) => ({ from: part.from_ms, to: part.to_ms, value: part.peak_active_blocks })),
    })),
    format: compact,
    range,
  });
}

export function charts(overview, report) {
  const { series, step_ms: step } = overview;
  const layer = (name, tone, valueOf) => ({
    name,
    tone,
    bars: series.map((row) => {
      const from = overview.since_ms + row.part * step;
      return { from, to: from + step, value: valueOf(row) };
    }),
  });
  const [before, after, prompt, cached, requests] = [
    "tokens_before", "tokens_after", "prompt_tokens", "cached_tokens", "requests",
  ].map((name) => sum(series, name));
  const mean = (name) => series.reduce((total, row) => total + row[name] * row.requests, 0) / requests;
  return [
    chart({
      title: "Tokens saved",
      headline: count(before - after),
      note: before ? `${percent(1 - after / before)} of what clients sent` : "no requests",
      layers: [layer("sent", "faint", (row) => row.tokens_before), layer("seen", "strong", (row) => row.tokens_after)],
      format: compact,
      range: overview,
    }),
    chart({
      title: "Cache hit rate",
      headline: percent(cached / prompt),
      note: Number.isFinite(cached) ? `of ${count(prompt)} prompt tokens` : requests ? "the engine reports none" : "",
      layers: [layer("cached", "strong", (row) => row.cached_tokens / row.prompt_tokens)],
      format: percent,
      ceiling: 1,
      range: overview,
    }),
    activeKv(report, overview),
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
      range: overview,
    }),
  ];
}
