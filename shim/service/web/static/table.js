// A table with its headings, filters and pages. The server does the work, so each control is a link to another address.

import { changed, filters, place } from "./address.js";
import { element } from "./dom.js";
import { number } from "./format.js";
import { chip } from "./parts.js";

/** `sort` is the field that its heading sorts by, or several. A leading `-` means that the largest come first. */
export const column = (title, sort, cell, kind = "text") => ({ title, sort, cell, kind });

/** Clicks go from one direction to the other, and then back to the table's own order. */
export function sortLink(title, first) {
  const { sort } = place().given;
  const field = first.replace(/^-/, "");
  const second = first === field ? `-${field}` : field;
  const href = changed({ sort: sort === first ? second : sort === second ? "" : first });
  return element("a.sort", { href, "data-key": field, "data-direction": directionOf(first) }, title);
}

function directionOf(first) {
  const { sort } = place().given,
    field = first.replace(/^-/, "");
  return sort === field ? "ascending" : sort === `-${field}` && "descending";
}

export function table(name, columns, { items }, now) {
  const heading = ({ title, sort, kind }) => {
    const controls = Array.isArray(sort)
      ? [element("span", `${title}:`), sort.map((each) => sortLink(each.slice(1), each))]
      : sortLink(title, sort);
    return element(`th.${kind}`, { scope: "col", "aria-sort": [sort].flat().map(directionOf).find(Boolean) }, controls);
  };
  const cells = (item) =>
    columns.map(({ title, cell, kind }) => element(`td.${kind}`, { "data-title": title }, cell(item, now)));
  return element(
    `table.card.${name}`,
    { "aria-label": name, "data-key": name },
    element("thead", element("tr", columns.map(heading))),
    element(
      "tbody",
      items.map((item) => element("tr", { "data-key": item.id }, cells(item))),
    ),
  );
}

export function filterChips({ facet, values = [] }) {
  const chosen = filters();
  const counts = new Map([...(chosen[facet] ? [[chosen[facet], 0]] : []), ...values]);
  const others = Object.entries(chosen).filter(([field]) => field !== facet);
  const choice = ([value, count]) => {
    const on = chosen[facet] === value;
    return chip(
      `${facet} ${value}`,
      changed({ [facet]: on ? "" : value }),
      on,
      value,
      element("span.count", number(count)),
    );
  };
  return [
    others.map(([field, value]) => chip(field, changed({ [field]: "" }), true, `${field}: ${value} ×`)),
    [...counts].sort().map(choice),
  ];
}

export function pager({ page, pages, first, items, total }) {
  const step = (text, to) => {
    const target = Math.min(Math.max(to, 1), pages);
    return element(
      "a.chip",
      { href: changed({ page: target > 1 && target }), "data-key": text, "aria-disabled": target === page },
      text,
    );
  };
  return [
    element("span.faint", `${number(first)}–${number(first + items.length - 1)} of ${number(total)}`),
    pages > 1 && [step("First", 1), step("Previous", page - 1), step("Next", page + 1), step("Last", pages)],
  ];
}
