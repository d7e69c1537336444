// How conversations share the engines' cache: who has a seat, who waits, and what that has cost.

import { badge, count, duration, html, percent, table } from "./dom.js";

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

const LISTED_SEATS = 40;

// Those who wait come first, since they are why an operator looks.
function seats(all) {
  const listed = all.toSorted((a, b) => (b.state === "waiting") - (a.state === "waiting")).slice(0, LISTED_SEATS);
  const rows = listed.map((seat) =>
    [seat.tenant ? seat.owner || "no owner" : "another tenant", seat.state, seat.engine, count(seat.tokens), duration(seat.for_ms)]);
  const rest = all.length - listed.length;
  return [table(["Owner", "State", "Engine", "Tokens", "For"], rows), rest && html("p", { class: "muted" }, `and ${count(rest)} more`)];
}

export function cache({ pressure: now, engines }) {
  const prefill = engines.reduce((total, engine) => total + (engine.window?.uncached_prefill_tokens ?? 0), 0);
  const evicted = now.evicted_prefill_tokens;
  const share = prefill ? `, ${percent(Math.min(evicted / prefill, 1))} of all prefill` : "";
  return [
    html("div", { class: "title" },
      html("h2", {}, "The shared cache, all tenants"),
      now.under_pressure && badge(now.waiting_requests ? "taking turns" : "took turns", "bad"),
    ),
    html("div", { class: "figures" },
      figure("Seats", count(now.active_conversations - now.waiting_requests),
        `${count(now.held_tokens)} of ${count(now.room_tokens)} tokens`),
      figure("Waiting", count(now.waiting_requests), `${count(now.peak_waiting_requests)} at the peak`),
      figure("Held", `${count(now.held_requests)} of ${count(now.requests)}`,
        now.held_requests ? `requests, for a mean of ${duration(now.held_ms / now.held_requests)} and at most ${duration(now.longest_hold_ms)}` : "requests",
        now.overdue_requests && `; ${count(now.overdue_requests)} got no seat in time`,
        now.refused_requests && `; ${count(now.refused_requests)} refused`),
      figure("Lost to eviction", count(evicted),
        evicted == null ? "no returning conversation has a cached count" : `tokens computed again${share}`),
      figure("Engines needed", count(now.engines_needed), now.reason),
    ),
    ...(now.under_pressure && now.seats.length ? seats(now.seats) : []),
    ...engines.map(parts),
  ].filter(Boolean);
}
