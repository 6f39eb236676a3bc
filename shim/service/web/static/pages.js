// What stands above the table on the overview and on the page of a queue, a job, a gang and a node.

import { address } from "./address.js";
import { element } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { members } from "./members.js";
import { claimableDevices, numaMap } from "./numa.js";
import {
  age,
  badge,
  barLegend,
  card,
  chip,
  explanation,
  facts,
  faint,
  gauges,
  jobLink,
  joined,
  lines,
  link,
  notes,
  queueLink,
  tags,
} from "./parts.js";
import { plots } from "./plots.js";

function heading(kind, name, marks, related) {
  const links = Object.entries(related).map(([text, [view, given]]) => chip(text, address(view, given), false, text));
  return element(
    "div.row.heading",
    element("div", faint(kind), element("h2", name), marks),
    element("div.range", links),
  );
}

const above = (title) => element("h3", { "data-key": "above the table" }, title);

function folded(title, pairs) {
  const list = element("div", tags(pairs.map((pair) => pair.join("="))));
  return pairs.length > 0 && element("details", element("summary", `${title} (${pairs.length})`), list);
}

export function overview(data) {
  const tile = (view, given, title, value, remark) =>
    element("a.card.tile", { href: address(view, given) }, faint(title), element("b", value), faint(remark));
  const reason = ([name, count]) =>
    chip(name, address("waiting", { reason: name }), false, name, element("span.count", number(count)));
  return [
    element(
      "div.tiles",
      tile("pods", {}, "Placed pods", number(data.placed), "of this scheduler"),
      tile(
        "waiting",
        { sort: "-age" },
        "Waiting pods",
        number(data.counts.waiting),
        data.longestWait > 0 && `the longest for ${duration(data.longestWait)}`,
      ),
      tile("nodes", {}, "Nodes", number(data.counts.nodes), data.cordoned > 0 && `${number(data.cordoned)} cordoned`),
      tile("evictions", { q: "age<1h" }, "Evictions", number(data.recentEvictions), "by this replica, in the last hour"),
    ),
    element(
      "div.cards",
      card(
        "Requested",
        gauges(data.gauges),
        faint("By the pods of all schedulers, with the room that is kept for waiting pods."),
      ),
      card(
        "Why pods wait",
        data.reasons.length ? element("div.range", data.reasons.map(reason)) : faint("No pod is waiting."),
      ),
    ),
    plots(data.plots),
  ];
}

export function queue({ queue, plots: history }) {
  const { id } = queue,
    names = id.split(".");
  const path = names.map((name, at) =>
    at < names.length - 1 ? [link("queue", { id: names.slice(0, at + 1).join(".") }, name), "."] : name,
  );
  const related = {
    Pods: ["pods", { queue: id }],
    Nodes: ["nodes", { queue: id }],
    Racks: ["racks", { queue: id }],
    Evictions: ["evictions", { queue: id }],
    "GPU-hours": ["usage", { queue: id }],
  };
  const children = queue.children.map((child) => link("queue", { id: child }, child.slice(id.length + 1)));
  return [
    heading("Queue", path, tags(queue.tags), related),
    notes(queue.notes),
    card(
      "Used / max",
      element("div.keys", barLegend()),
      gauges(queue.gauges),
      facts({
        Applications: `${number(queue.running)} running${queue.maxApplications ? ` of at most ${queue.maxApplications}` : ""}`,
        Waiting: link("waiting", { queue: id }, counted(queue.waiting, "pod")),
        "On nodes with": queue.nodes,
        Children: joined([
          children,
          queue.moreChildren > 0 && link("queues", { queue: id }, `${number(queue.moreChildren)} more`),
        ]),
      }),
      folded("Properties", queue.properties),
    ),
    plots(history),
    above("Jobs"),
  ];
}

const domains = (gang) => Object.fromEntries(gang.domains);
const gangBody = (gang) => [gang.note && element("div.message", gang.note), members(gang), facts(domains(gang))];

export function job({ job }, now) {
  const related = {
    Nodes: ["nodes", { job: job.id }],
    Racks: ["racks", { job: job.id }],
    "Evictions in its namespace": ["evictions", { namespace: job.namespace }],
  };
  const pods = Object.entries({ placed: job.placed, waiting: job.waiting, missing: job.missing }).filter(
    ([, count]) => count,
  );
  const gangCard = (gang) =>
    element(
      "section.card.padded",
      { "data-key": gang.id },
      element("h3", "Gang ", link("gang", { id: gang.id }, gang.name), " ", badge(gang.state)),
      gangBody(gang),
    );
  return [
    heading(`Job in ${job.namespace}`, job.name, badge(job.state), related),
    card(
      "Summary",
      facts({
        Queue: queueLink(job.queue),
        Pods: joined([
          pods.map(([state, count]) => `${number(count)} ${state}`),
          job.placeholders > 0 && counted(job.placeholders, "placeholder"),
        ]),
        Nodes: job.nodes > 0 && link("nodes", { job: job.id }, number(job.nodes)),
        Uses: lines(job.uses),
        "Waits for": lines(job.asks),
        Priority: number(job.priority),
        Age: age(job.created, now),
        User: job.user,
        Application: job.application,
      }),
    ),
    job.why && card("Why it waits", element("div", explanation(job.why))),
    job.gangs.map(gangCard),
    job.moreGangs > 0 &&
      faint(link("gangs", { namespace: job.namespace }, `and ${counted(job.moreGangs, "more gang")}`)),
    above("Pods"),
  ];
}

export function gang({ gang }, now) {
  return [
    heading(`Gang in ${gang.namespace}`, gang.name, badge(gang.state), {
      Nodes: ["nodes", { gang: gang.id }],
      Racks: ["racks", { gang: gang.id }],
    }),
    card(
      "Members",
      gangBody(gang),
      facts({ Job: jobLink(gang.job), Queue: queueLink(gang.queue), Kind: gang.style, Age: age(gang.created, now) }),
    ),
    gang.why && card("Why it waits", element("div", explanation(gang.why))),
    above("Pods and placeholders"),
  ];
}

export function node({ node }) {
  const { id, domain } = node;
  return [
    heading("Node", id, badge(node.state), {
      Jobs: ["jobs", { node: id }],
      Gangs: ["gangs", { node: id }],
      Evictions: ["evictions", { node: id }],
    }),
    notes(node.notes),
    card(
      "Requested / allocatable",
      gauges(node.gauges),
      facts({
        Domain: domain && link("racks", { domain }, domain),
        Taints: tags(node.taints),
        "Topology report": node.report,
        "Topology policy": node.numa?.policy,
      }),
      folded("Labels", node.labels),
    ),
    node.numa && numaMap(node.numa),
    claimableDevices(node.devices),
    above("Pods"),
  ];
}
