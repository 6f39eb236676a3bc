// The columns of each table, and how one item fills them.

import { place } from "./address.js";
import { element } from "./dom.js";
import { clockTime, number, withCommas } from "./format.js";
import { members } from "./members.js";
import {
  age,
  badge,
  countLink,
  explanation,
  faint,
  gauge,
  gauges,
  jobLink,
  joined,
  lines,
  link,
  named,
  nodeLink,
  notes,
  queueLink,
  tags,
} from "./parts.js";
import { column } from "./table.js";

const queue = column("Queue", "queue", (item) => queueLink(item.queue));
const created = column("Age", "age", (item, now) => age(item.created, now), "number");
const pod = column(
  "Pod",
  "name",
  (item) => named(item.name, joined([item.namespace, jobLink(item.job), item.scheduler])),
  "first",
);
const asks = column("Requests", ["-cpu", "-memory", "-gpu"], (item) => lines(item.asks), "amounts");
const priority = column("Priority", "-priority", (item) => number(item.priority), "number");
const count = (size) => (size ? number(size) : element("span.zero", "0"));

function branch({ id, tags: own, notes: faults, nodes }) {
  const names = place().given.sort ? [id] : id.split(".");
  const label = element("span.name", link("queue", { id }, names.at(-1)));
  const style = { "--depth": Math.min(names.length - 1, 6) };
  return element(
    `div.branch${names[1] ? ".child" : ""}`,
    { style },
    label,
    tags(own),
    notes(faults),
    nodes && faint(`on nodes with ${nodes}`),
  );
}

export const QUEUES = [
  column("Queue", "queue", branch, "first"),
  column("Used / max", ["-cpu", "-memory", "-gpu"], (item) => gauges(item.gauges), "wide"),
  column(
    "Applications",
    "-applications",
    (item) => [
      count(item.applications),
      item.maxApplications > 0 && faint(`${item.running} of ${item.maxApplications} running`),
    ],
    "number",
  ),
  column("Waiting", "-waiting", (item) => countLink(item.waiting, "waiting", { queue: item.id }), "number"),
];

export const JOBS = [
  column("Job", "name", (job) => named(jobLink(job.id), job.namespace), "first"),
  column("State", "state", (job) => [
    badge(job.state),
    faint(joined([job.why?.reason, job.missing > 0 && `${number(job.missing)} missing`])),
  ]),
  queue,
  column("User", "user", (job) => job.user.replace("system:serviceaccount:", "")),
  column(
    "Uses",
    ["-cpu", "-memory", "-gpu"],
    (job) =>
      job.placed
        ? lines(job.uses)
        : job.asks.length > 0 &&
          faint("waits for ", job.asks.map((each) => withCommas(each).replace(" ", "\u00a0")).join(", ")),
    "amounts",
  ),
  column("Placed", "-placed", (job) => count(job.placed), "number"),
  column("Waiting", "-waiting", (job) => countLink(job.waiting, "waiting", { job: job.id }), "number"),
  created,
];

export const GANGS = [
  column(
    "Gang",
    "name",
    (gang) => named(link("gang", { id: gang.id }, gang.name), joined([gang.namespace, gang.style])),
    "first",
  ),
  column(
    "State",
    "state",
    (gang) => [badge(gang.state), gang.note && element("div.message", gang.note), explanation(gang.why, false)],
    "wide",
  ),
  column("Members", ["-minimum", "-placed", "-missing"], members, "wide"),
  queue,
  created,
];

export const WAITING = [
  pod,
  column("Why", "reason", (item) => explanation(item.why), "wide"),
  queue,
  asks,
  priority,
  created,
];

export const PODS = [
  pod,
  column("State", "state", (item) => [
    badge(item.state),
    item.why && faint(link("waiting", { namespace: item.namespace, name: item.name }, item.why.reason)),
  ]),
  column("Node", "node", (item) => nodeLink(item.node)),
  queue,
  asks,
  priority,
  created,
];

const COMMON = ["cpu", "memory", "pods"];
const only = (name) => (node) =>
  gauge(
    node.gauges.find(({ resource }) => resource === name),
    false,
  );

export const NODES = [
  column(
    "Node",
    "name",
    (node) => [
      element("span.name", nodeLink(node.id)),
      node.state !== "Schedulable" && badge(node.state),
      element("div", tags(node.taints)),
      notes(node.notes),
    ],
    "first",
  ),
  column("Domain", "domain", ({ domain }) => domain && link("racks", { domain }, domain)),
  column("CPU", "-cpu", only("cpu"), "meter"),
  column("Memory", "-memory", only("memory"), "meter"),
  column("Pods", "-pods", only("pods"), "meter"),
  column("Devices", "-gpu", (node) => gauges(node.gauges.filter(({ resource }) => !COMMON.includes(resource))), "wide"),
];

const whose = ({ namespace, queue, user, scheduler }) =>
  joined([namespace, queueLink(queue) || scheduler, user.replace("system:serviceaccount:", "")]);

export const EVICTIONS = [
  column("Evicted", "name", ({ victim }) => named(victim.name, whose(victim)), "first"),
  column(
    "For",
    "for",
    ({ preemptor: it }) => named(it.job ? link("job", { id: it.job }, it.name) : it.name, whose(it)),
    "wide",
  ),
  column("Why", "reason", (item) => [badge(item.reason), element("div.message", item.because)], "wide"),
  column("Node", "node", (item) => nodeLink(item.node)),
  column("Age", "age", (item, now) => [age(item.at, now), faint(clockTime(item.at, "medium"))], "number"),
];

export const USAGE = [
  column("Queue", "queue", (row) => queueLink(row.queue), "first"),
  column("User", "user", (row) => row.user || element("span.zero", "all")),
  column("Device", "device", (row) => row.resource),
  column("Hours", "-held", (row) => number(row.hours), "number"),
  column(
    "Recent average",
    "-average",
    (row) => (row.average === null ? element("span.zero", "no half-life") : number(row.average)),
    "number",
  ),
];
