// What the gateway has saved and cost, and the signs that an agent lacked something.

import { badge, count, duration, html, percent, table } from "./dom.js";

const saved = (row) => `${count(row.tokens_before - row.tokens_after)} (${percent(1 - row.tokens_after / row.tokens_before)})`;
const figure = (title, basis, headline, note) =>
  html("div", {}, html("h3", {}, `${title} `, badge(basis)), html("strong", {}, headline), html("div", { class: "muted" }, note));

const byName = (title, rows, name) => table(
  [title, "Requests", "Tokens saved", "Prefill saved, estimated", "GPU time saved, estimated", "Held", "Hidden rounds", "Signs"],
  rows.map((row) => [
    name(row), count(row.requests), saved(row), count(row.saved_prefill_tokens), duration(row.saved_gpu_ms), duration(row.held_ms),
    count(row.hidden_rounds), count(row.signs.reduce((sum, sign) => sum + sign.count, 0)),
  ]),
);

const signRow = (sign) => [
  sign.tool, sign.description, count(sign.count),
  sign.request_ids.map((id) => [html("a", { href: `#${id}` }, id.slice(0, 6)), " "]), sign.advice,
];

export function report({ total, owners, clients }) {
  const unknown = total.requests_without_cached_count;
  return [
    html("div", { class: "figures" },
      figure("Prompt tokens saved", "measured", saved(total), `in ${count(total.requests)} requests`),
      figure("Prefill done", "measured", count(total.prefill_tokens), unknown ? `and unknown for ${count(unknown)} requests` : "tokens"),
      figure("Saved by smaller prompts", "estimated", duration(total.saved_gpu_ms), `of GPU time, for ${count(total.saved_prefill_tokens)} tokens of prefill`),
      figure("Saved by taking turns", "estimated", `up to ${duration(total.kept_gpu_ms)}`, `of GPU time, for ${count(total.kept_prefill_tokens)} tokens of prefill`),
      figure("Time held", "measured", duration(total.held_ms), "waiting for a seat"),
      figure("Hidden rounds", "measured", count(total.hidden_rounds), `for ${count(total.hidden_prefill_tokens)} tokens of prefill and ${duration(total.hidden_ms)}`),
    ),
    byName("Owner", owners, (row) => row.owner || "no owner"),
    byName("Client", clients, (row) => row.client || "other"),
    html("h3", {}, "Signs of harm"),
    total.signs.length
      ? html("div", { class: "signs" }, table(["Tool", "What happened", "Times", "Latest requests", "Would help"], total.signs.map(signRow)))
      : html("p", { class: "muted" }, "None."),
  ];
}
