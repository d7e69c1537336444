// A conversation over its steps: the prompt's size, what was cached, and the folds.

import { getJson } from "./api.js";
import { chart } from "./charts.js";
import { compact, count, html, table } from "./dom.js";

const MOST_STEPS = 1000;

export function foldCost({ fold, prefix_break: broken }) {
  if (!["fold", "cache_pressure"].includes(broken?.cause)) return null; // Something else had broken the prefix.
  return fold.cost_tokens;
}

// A step is drawn by its first round or, if it folded, by the round that was cached least.
function mainRound({ rounds, fold }) {
  const answered = rounds.filter((round) => !round.is_refused);
  const uncached = (round) => round.prompt_tokens - round.cached_tokens;
  return (fold ? answered.toSorted((a, b) => uncached(b) - uncached(a)) : answered)[0] ?? {};
}

function folds(steps) {
  const folded = steps.map((step, at) => ({ ...step, number: at + 1 })).filter((step) => step.fold);
  if (!folded.length) return null;
  const total = folded.reduce((sum, step) => sum + step.fold.cost_tokens, 0);
  const anyway = folded.filter((step) => foldCost(step) == null).length;
  const about = folded.every((step) => step.fold.is_measured) ? "" : "about ";
  return html(
    "details",
    { class: "folds" },
    html("summary", {}, `${count(folded.length)} of the steps folded. The engine computed ${about}${count(total)} tokens in them`,
      anyway && `. In ${count(anyway)} of those, the prefix had broken anyway`),
    table(
      ["Step", "Messages stored", "Shortened", "Tokens removed", "Tokens computed"],
      folded.map((step) => [
        html("a", { href: `#${step.id}` }, String(step.number)),
        ...[step.fold.stored, step.fold.shortened, step.fold.removed_tokens, step.fold.cost_tokens].map(count),
      ]),
    ),
  );
}

export async function run(request) {
  if (!request.conversation) return null;
  const ask = (end) =>
    getJson(`ui/api/requests?${new URLSearchParams({ conversation: request.conversation, status: 200, limit: MOST_STEPS, ...end })}`);
  let { requests, more } = await ask({});
  if (more && requests.at(-1).started_ms > request.started_ms) ({ requests, more } = await ask({ until_ms: request.started_ms }));
  requests = requests.filter((step) => step.run === request.run);
  if (requests.length < 2) return null;
  const steps = requests.toReversed();
  const layer = (name, tone, valueOf) => ({
    name,
    tone,
    bars: steps.map((step, at) => ({ from: at, to: at + 1, value: valueOf(step), link: `#${step.id}` })),
  });
  const here = steps.findIndex((step) => step.id === request.id);
  return html(
    "div",
    { class: "run" },
    chart({
      title: "This conversation, by step",
      headline: `${count(steps.length)} steps`,
      note: [more && "earlier ones are left out", here >= 0 && `this is step ${here + 1}`].filter(Boolean).join(", "),
      layers: [
        layer("prompt", "faint", (step) => mainRound(step).prompt_tokens ?? step.tokens_after),
        layer("prompt after a fold", "warm", (step) => step.fold && (mainRound(step).prompt_tokens ?? step.tokens_after)),
        layer("cached", "strong", (step) => mainRound(step).cached_tokens),
      ],
      format: compact,
      exact: count,
      axis: { start: 0, end: steps.length, label: (at) => `step ${Math.min(at + 1, steps.length)}` },
      width: Math.min(720, innerWidth - 80),
    }),
    folds(steps),
  );
}
