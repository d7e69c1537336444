// How the active conversations share the engine's cache, and the budget that follows.

import { badge, count, html, percent, UNKNOWN } from "./dom.js";

const figure = (title, headline, ...notes) =>
  html("div", {}, html("h3", {}, title), html("strong", {}, headline), html("div", { class: "muted" }, notes));

const counts = (row, words) =>
  Object.entries(words).filter(([name]) => name in row).map(([name, word]) => `${count(row[name])} ${word}`).join(", ");

// An engine with one group and one tier has nothing to add to the plots.
function parts({ name, groups, tiers }) {
  const lines = [
    ...(groups.length > 1 ? groups : []).map((group) =>
      `${group.kind?.replaceAll("_", " ") ?? `group ${group.index}`}: ` +
      counts(group, { cached_blocks: "blocks cached", hit_blocks: "hit" })),
    ...(tiers.length > 1 ? tiers : []).map((tier) =>
      `${tier.name}: ${counts(tier, { cached_blocks: "blocks", evicted_blocks: "evicted", hit_tokens: "tokens hit" })}`),
  ];
  return lines.length && html("p", { class: "muted" }, [name, ...lines].join(" · "));
}

export function cache({ pressure: now, engines }) {
  const prefill = engines.reduce((total, engine) => total + (engine.window?.uncached_prefill_tokens ?? 0), 0);
  const evicted = now.evicted_prefill_tokens;
  const share = prefill ? `, ${percent(Math.min(evicted / prefill, 1))} of all prefill` : "";
  return [
    html("div", { class: "title" },
      html("h2", {}, "The shared cache, all tenants"),
      now.under_pressure && badge("under pressure", "bad"),
    ),
    html("div", { class: "figures" },
      figure("In use", percent(now.held_tokens / now.room_tokens),
        `${count(now.held_tokens)} of ${count(now.room_tokens)} tokens, `,
        `by ${count(now.active_conversations)} active conversations`),
      figure("Lost to eviction", count(evicted),
        evicted == null ? "no returning conversation has a cached count" : `tokens computed again${share}`),
      figure("Context budget", now.budget_tokens ? count(now.budget_tokens) : UNKNOWN, now.reason),
      figure("It holds", count(now.conversations_that_fit),
        "conversations_that_fit" in now && `such conversations, or ${count(now.conversations_that_fit_folded)} if folded`),
    ),
    ...engines.map(parts).filter(Boolean),
  ];
}
