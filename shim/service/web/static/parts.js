// Small pieces of the page. Strings only ever become text nodes, so no name or message can be markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `element("a.tag", {href}, "text", child)`. The attributes are optional; empty children are left out. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value) made.setAttribute(name, value);
  }
  made.append(...present(children));
  return made;
}

export function fill(id, ...children) {
  document.getElementById(id).replaceChildren(...present(children));
}

export function address(view, filter = {}) {
  const query = String(new URLSearchParams(Object.entries(filter).filter(([, value]) => value)));
  return `#${view}${query && "?"}${query}`;
}

export const link = (view, filter, ...children) => element("a", { href: address(view, filter) }, children);
export const number = (count) => count.toLocaleString("en");
export const faint = (...children) => element("div.faint", children);
export const tags = (texts) => texts.map((text) => element("span.tag", text));
export const notes = (texts) => texts.map((text) => element("div.note", text));

const TONES = {
  Running: "good",
  Leader: "good",
  Waiting: "warn",
  Accepted: "warn",
  QuotaExceeded: "warn",
  WaitingForGang: "warn",
  Suspended: "warn",
  Degraded: "bad",
  Rejected: "bad",
  ApplicationRejected: "bad",
  Unschedulable: "bad",
  Unsupported: "bad",
};

export const badge = (state) => element(`span.badge.${Object.hasOwn(TONES, state) ? TONES[state] : "plain"}`, state);

export function age(created) {
  const seconds = Math.max(Date.now() / 1000 - created, 0);
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, each]) => seconds >= each) ?? [];
  const moment = new Date(created * 1000);
  const text = unit ? `${Math.floor(seconds / size)}${unit}` : "<1m";
  return element("time", { datetime: moment.toISOString(), title: moment.toLocaleString() }, text);
}

function sized(selector, side, share) {
  const made = element(selector);
  made.style[side] = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  return made;
}

/** Shares of the whole: a solid part, a hatched part after it, and a mark. The words beside it say the same. */
export function bar(solid, hatched, mark) {
  return element(
    "div.bar",
    { "aria-hidden": "true" },
    sized("span.solid", "width", solid),
    hatched > 0 && sized("span.hatched", "width", Math.min(hatched, 1 - solid)),
    mark !== undefined && sized("span.mark", "left", mark),
  );
}

export function meter(label, value, most, drawn, remarks = [], title = label) {
  return element(
    "div.gauge",
    element("div.figures", element("span.label", { title }, label), element("span", element("b", value), most && ` / ${most}`)),
    drawn,
    faint(present(remarks).join(" · ")),
  );
}

export function gauge({ resource, used, pending, guaranteed, max }) {
  // A long label is cut at its end, so of RESOURCE@LABEL=VALUE the value goes first.
  const label = resource.replace(/^(.+)@.+=(.+)$/, "$2 · $1");
  const remarks = [guaranteed && `${guaranteed.text} guaranteed`, pending && `${pending.text} waiting`];
  return meter(label, used.text, max?.text, bar(used.share, pending?.share, guaranteed?.share), remarks, resource);
}

export const gauges = (all) => element("div.gauges", all.map(gauge));
