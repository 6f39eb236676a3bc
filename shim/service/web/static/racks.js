// The racks: a box for each domain of the narrowest level, and in it a square for each node, filled as far as it is requested.

import { address, changed, filters, place } from "./address.js";
import { element } from "./dom.js";
import { counted, number, resourceName } from "./format.js";
import { chip, faint, gauge, key, link } from "./parts.js";
import { sortLink } from "./table.js";

const SORTS = { Name: "name", Nodes: "-nodes", Requested: "-requested", Free: "-free" };

export function racks({ items, levels, shown, choices }) {
  const { q, sort } = place().given;
  const above = ({ id }) => (sort ? "" : id.split("/").slice(0, -1).join(" / "));
  const rack = ({ id, size, gauge: amounts, nodes }) =>
    element(
      "div.card.rack",
      { "data-key": id },
      element(
        "div.figures",
        element(
          "span.label.name",
          link("nodes", { ...filters(), q: id ? q : `${q ?? ""} domain=`.trim(), domain: id }, title(id, sort, levels)),
        ),
        element("span.figure", counted(size, "node")),
      ),
      element("div.hosts", nodes.map(host), size > nodes.length && faint(`and ${number(size - nodes.length)} more`)),
      gauge(amounts, false),
    );
  const block = ([name, all]) =>
    element("section", { "data-key": name }, name && element("h3", name), element("div.racks", all.map(rack)));
  return [
    element(
      "div.row",
      element(
        "div.range",
        choices.map((name) => chip(name, changed({ show: name }), name === shown, resourceName(name))),
      ),
      element(
        "div.keys",
        key(square(0), "free"),
        key(square(0.5), "in part"),
        key(square(1), "full"),
        key(square(null), "has none"),
        key(square(0, "Cordoned"), "takes no pods"),
      ),
      element(
        "div.range",
        element("span.faint", "Sort by"),
        Object.entries(SORTS).map(([text, field]) => sortLink(text, field)),
      ),
    ),
    faint(
      levels.length
        ? `Levels: ${levels.join(" / ")}`
        : "No node has a known label for its rack or zone. Name yours with shim run --topology-levels.",
    ),
    [...Map.groupBy(items, above)].map(block),
  ];
}

function title(id, whole, levels) {
  const name = whole ? id : id.split("/").at(-1);
  return name && name !== "-" ? name : levels.length ? "no label" : "All nodes";
}

function square(share, state, attributes = {}, tag = "span") {
  const kind = `${share === null ? ".lacks" : ""}${state && state !== "Schedulable" ? ".closed" : ""}`;
  return element(`${tag}.host${kind}`, { ...attributes, style: { "--share": `${100 * Math.min(share, 1)}%` } });
}

/** Not a stop for the Tab key, since there are thousands. The rack's name leads to a table of the same nodes. */
function host([name, share, state, matches]) {
  const text = `${name}: ${share === null ? "has none" : `${Math.round(100 * share)}% requested`}, ${state.toLowerCase()}`;
  return square(
    share,
    state,
    { href: address("node", { id: name }), title: text, tabindex: -1, "data-dim": !matches },
    "a",
  );
}
