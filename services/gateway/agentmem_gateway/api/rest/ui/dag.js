// A conversation's DAG: time runs to the right, and each fork takes a lane of its own.

import { html, svg } from "./dom.js";

const [STEP, LANE, MARGIN, MAX_NODES] = [26, 24, 14, 400];

function layOut(nodes) {
  const children = Map.groupBy(nodes, (node) => node.parent);
  const ids = new Set(nodes.map((node) => node.id));
  // The request's own path comes first, so it keeps the top lane.
  const pending = nodes.filter((node) => !ids.has(node.parent)).map((node) => ({ node, depth: 0 })).reverse();
  const placed = [];
  let lanes = 0;
  while (pending.length) {
    const place = pending.pop();
    place.lane ??= lanes++;
    placed.push(place);
    const next = (children.get(place.node.id) ?? []).toSorted((a, b) => b.on_path - a.on_path);
    for (const [at, node] of [...next.entries()].reverse()) {
      pending.push({ node, depth: place.depth + 1, from: place, lane: at ? undefined : place.lane });
    }
  }
  return { placed, lanes };
}

export function dag(allNodes) {
  const path = allNodes.filter((node) => node.on_path);
  const { placed, lanes } = layOut([...path.slice(-MAX_NODES), ...allNodes.filter((node) => !node.on_path)]);
  const x = (place) => MARGIN + STEP * place.depth;
  const y = (place) => MARGIN + LANE * place.lane;
  const tone = ({ node }) => [node.on_path ? "on-path" : "", node.changed ? "changed" : ""].join(" ");
  const edge = (to, from = to.from) =>
    svg("path", { class: tone(to), d: `M${x(from)} ${y(from)}Q${x(from)} ${y(to)} ${x(to)} ${y(to)}` });
  const dot = (place) =>
    svg(
      "g",
      { class: tone(place), transform: `translate(${x(place)} ${y(place)})` },
      svg("title", {}, `${place.node.role} ${place.node.id}`),
      svg("circle", { r: 9 }),
      svg("text", { y: 3.5 }, place.node.role.slice(0, 1).toUpperCase()),
    );
  const size = { width: Math.max(...placed.map(x)) + MARGIN, height: LANE * (lanes - 1) + 2 * MARGIN };
  return html(
    "div",
    { class: "dag" },
    svg("svg", { ...size, role: "img", "aria-label": "The conversation's DAG" },
      placed.filter((place) => place.from).map((place) => edge(place)),
      placed.map(dot),
    ),
  );
}
