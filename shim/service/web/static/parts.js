// Small pieces of the page.

import { address } from "./address.js";
import { element, present } from "./dom.js";
import { duration, number, resourceName, withCommas } from "./format.js";

export const link = (view, given, ...children) => element("a", { href: address(view, given) }, children);
export const queueLink = (id) =>
  id &&
  link(
    "queue",
    { id },
    id.split(/(?<=\.)/).map((part) => [part, element("wbr")]),
  );
export const nodeLink = (id) => id && link("node", { id }, id);
export const jobLink = (id) => id && link("job", { id }, id.slice(id.indexOf("/") + 1));
export const podLink = (namespace, name, text = name) => link("pods", { namespace, name }, text);
export const countLink = (count, view, given) => (count ? link(view, given, number(count)) : element("span.zero", "0"));

export const faint = (...children) => present(children).length > 0 && element("div.faint", children);
export const named = (child, ...below) => [element("div.name", child), faint(below)];
export const lines = (texts) => texts.map((text) => element("div.amount", withCommas(text)));
export const tags = (texts) => texts.map((text) => element("span.tag", text));
export const notes = (texts) => present(texts).map((text) => element("div.note", text));
export const key = (drawn, text) => element("span.key", drawn, text);
export const joined = (parts) => present(parts).flatMap((part, index) => (index ? [" · ", part] : [part]));

export function chip(id, href, chosen, ...children) {
  return element("a.chip", { href, "aria-current": chosen, "data-key": id }, children);
}

export function card(title, ...children) {
  return element("section.card.padded", { "data-key": title }, element("h3", title), children);
}

/** Pairs of a term and its value. Those without a value are left out. */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => present([value]).length);
  return element(
    "dl.facts",
    known.map(([term, value]) => element("div", { "data-key": term }, element("dt", term), element("dd", value))),
  );
}

const TONES = {
  good: ["Running", "Leader", "Schedulable"],
  warn: ["Waiting", "Partial", "Held", "Cordoned", "QuotaExceeded", "WaitingForGang", "Suspended"],
  bad: ["Degraded", "Rejected", "NotReady", "ApplicationRejected", "Unschedulable", "Unsupported", "SchedulerError"],
  info: ["Starting", "Binding"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const badge = (state, tone = toneOf(state)) => element(`span.badge.${tone}`, state);

export function explanation(why, withReason = true) {
  return (
    why && [
      withReason && badge(why.reason),
      why.message && element("div.message", why.message),
      why.start && element("div.message", element("b", why.start)),
      why.keptOn && faint("Room is kept on ", nodeLink(why.keptOn)),
    ]
  );
}

/** `now` is the scheduler's, whose clock may differ from the browser's. */
export function age(created, now) {
  const moment = new Date(created * 1000);
  const text = now - created < 120 ? "<2\u00a0min" : duration(now - created);
  return created && element("time", { datetime: moment.toISOString(), title: moment.toLocaleString() }, text);
}

const percent = (share) => `${100 * Math.min(Math.max(share, 0), 1)}%`;

/** Shares of the whole: a solid part, a hatched part after it, and a mark. The words beside it say the same. */
export function bar(solid, hatched, mark) {
  return element(
    "div.bar",
    { "aria-hidden": "true" },
    element("span.solid", { style: { width: percent(solid) } }),
    hatched > 0 && element("span.hatched", { style: { width: percent(Math.min(hatched, 1 - solid)) } }),
    mark !== undefined && element("span.mark", { style: { left: percent(mark) } }),
  );
}

export function meter(label, value, most, drawn, remarks = []) {
  const figure = element("span.figure", element("b", value), most && ` / ${most}`);
  const below = joined(present(remarks).map((remark) => element("span.remark", remark)));
  return element(
    "div.gauge",
    element("div.figures", label && element("span.label", label), figure),
    drawn,
    faint(below),
  );
}

export function gauge({ resource, used, pending, guaranteed, max, maxOf, ownMax }, labelled = true) {
  const text = (amount) => amount && withCommas(amount.text);
  const remarks = [
    guaranteed && `${text(guaranteed)} guaranteed`,
    pending && `${text(pending)} waiting`,
    maxOf &&
      (ownMax || maxOf !== "the cluster") &&
      `max of ${maxOf}${ownMax && `, below its own ${withCommas(ownMax)}`}`,
  ];
  const drawn = bar(used.share, pending?.share, guaranteed?.share);
  return meter(labelled && resourceName(resource), text(used), text(max), drawn, remarks);
}

export const gauges = (all) =>
  all.length > 0 &&
  element(
    "div.gauges",
    all.map((each) => gauge(each)),
  );
export const barLegend = () => [key(bar(1), "used"), key(bar(0, 1), "waiting"), key(bar(0, 0, 0.5), "guaranteed")];
