// Plots over time. The drawing stretches to its box, and all text lies outside it, so it reads well at any width.

import { changed } from "./address.js";
import { element, shape } from "./dom.js";
import { clockTime, counted, resourceName, UNITS } from "./format.js";
import { chip, key, queueLink } from "./parts.js";

const WIDTH = 1000,
  HEIGHT = 100;
const SHORTEST_SPAN = 300;

export function plots(data) {
  const range = (hours) => chip(hours, changed({ hours }), data.hours === hours, `${hours} h`);
  const swatch = (index) => element(`span.swatch.series-${index}`);
  const legend = [
    data.layers.map((path, index) => key(swatch(index), queueLink(path))),
    data.others > 0 && key(swatch("rest"), counted(data.others, "other queue")),
  ];
  const waits = [
    { name: "longest waiting", values: data.longest, kind: "line.series-wait" },
    { name: "mean of those placed", values: data.waited, kind: "dots.series-0" },
  ];
  return element(
    "section.history",
    { "data-key": "history" },
    element(
      "div.row",
      element("h3", "Use and waits"),
      element("div.keys", legend),
      element("div.range", ["1", "6", "24"].map(range)),
    ),
    element(
      "div.plots",
      data.use.map((each) => use(data, each)),
      plot(data, "Waiting pods", "count", [{ name: "waiting", values: data.waiting, kind: "area.series-wait" }]),
      plot(
        data,
        "Wait",
        "seconds",
        waits,
        [],
        waits.map(({ name, kind }) => key(element(`span.swatch.${kind}`), name)),
      ),
    ),
  );
}

/** The children are stacked on each other, and what is left of the total lies on top. */
function use(data, { resource, unit, total, layers, max, guaranteed }) {
  let below = total.map(() => 0);
  const stacked = layers.map((values, index) => {
    const base = below;
    below = base.map((size, at) => size + (values[at] ?? 0));
    return { name: data.layers[index], values, base, tops: below, kind: `area.series-${index}` };
  });
  const whole = { name: "used", values: total, base: below, kind: `area.series-${layers.length ? "rest" : 0}` };
  const marks = Object.entries({ max, guaranteed }).filter(([, size]) => size);
  const keys = marks.map(([name, size]) => key(element(`span.swatch.limit.${name}`), `${name} ${UNITS[unit](size)}`));
  return plot(
    data,
    resourceName(resource),
    unit,
    [whole, ...stacked.filter(({ values }) => values.some(Boolean))],
    marks,
    keys,
  );
}

function plot({ times, step }, title, unit, series, marks = [], keys = []) {
  const text = UNITS[unit],
    end = times.at(-1),
    start = Math.min(times[0], end - SHORTEST_SPAN);
  const peak = Math.max(...series.flatMap(({ values }) => values), 0);
  // A limit far above the use would flatten the plot.
  const near = marks.filter(([, size]) => size <= 3 * peak || !peak);
  const top = Math.max(peak, ...near.map(([, size]) => size)) || 1;
  const x = (at) => ((WIDTH * (times[at] - start)) / (end - start)).toFixed(1);
  const y = (size) => (HEIGHT * (1 - size / top)).toFixed(1);

  const draw = ({ values, base, tops = values, kind }) => {
    const outline = (run) => {
      const upper = run.map((at) => `${x(at)},${y(tops[at])}`);
      if (kind.startsWith("dots")) return upper.map((point) => `M${point}h0`).join("");
      if (kind.startsWith("line")) return `M${upper.join(" ")}h0`;
      return `M${upper.join(" ")} ${run
        .map((at) => `${x(at)},${y(base?.[at] ?? 0)}`)
        .reverse()
        .join(" ")}z`;
    };
    return shape(`path.${kind}`, { d: runs(times, values, step).map(outline).join("") });
  };
  const readout = (time, at) => {
    const figures = series
      .filter(({ values }) => values[at] !== null)
      .map(({ name, values }) => `${name}: ${text(values[at])}`);
    const left = at ? x(at - 1) : 0;
    return shape(
      "rect",
      { x: left, width: Math.max(x(at) - left, 0).toFixed(1), height: HEIGHT },
      shape("title", [clockTime(time), ...figures].join("\n")),
    );
  };
  const latest = text(series[0].values.at(-1));
  return element(
    "figure.card.plot",
    { "data-key": title },
    element("figcaption.figures", element("span.label", title), element("b.figure", latest)),
    element("div.faint", peak || near.length ? text(top) : "\u00a0"),
    shape(
      "svg",
      {
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${title}: now ${latest}, at most ${text(peak)}`,
      },
      shape("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((height) => `M0,${height}H${WIDTH}`).join("") }),
      series.map(draw),
      near.map(([name, size]) => shape(`path.limit.${name}`, { d: `M0,${y(size)}H${WIDTH}` })),
      times.map(readout),
    ),
    element(
      "div.figures",
      [start, (start + end) / 2, end].map((time) => element("span", clockTime(time))),
    ),
    element("div.keys", keys),
  );
}

/** The stretches without a gap, as lists of indexes. */
function runs(times, values, step) {
  const found = [];
  values.forEach((value, at) => {
    if (value === null) return;
    if (found.at(-1)?.at(-1) !== at - 1 || times[at] - times[at - 1] > 2.5 * step) found.push([]);
    found.at(-1).push(at);
  });
  return found;
}
