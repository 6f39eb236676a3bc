// The tabs: the columns of each, and how one item fills them.

import { numaMap, SLOT_STATES } from "./numa.js";
import { age, badge, bar, element, faint, gauges, link, meter, notes, number, tags } from "./parts.js";

const name = (text) => element("span.name", text);
const lines = (texts) => texts.map((text) => element("div.amount", text));
const queueLink = (queue) => queue && link("applications", { queue }, queue);
const countLink = (count, view, filter) => (count ? link(view, filter, number(count)) : faint("0"));
const key = (drawn, text) => element("span.key", drawn, text);

function branch(queue) {
  const names = queue.path.split(".");
  const made = element("div.branch", { title: queue.path }, name(names.at(-1)), tags(queue.tags), notes(queue.notes));
  if (queue.nodes) made.append(element("div", faint(`on nodes with ${queue.nodes}`)));
  made.classList.toggle("child", names.length > 1);
  made.style.setProperty("--depth", names.length - 1);
  return made;
}

function group({ name, minimum, running, placeholders }) {
  const drawn = bar(Math.min(running / minimum, 1), placeholders / minimum);
  const kept = placeholders > 0 && `${number(placeholders)} kept by placeholders`;
  return meter(name || "members", number(running), number(minimum), drawn, [kept]);
}

function claimed({ claimed: devices, claimedCount }) {
  const rows = devices.map(([device, holders]) => element("li", `${device}: ${holders.join("; ")}`));
  const summary = element("summary", `Claimed devices (${number(claimedCount)})`);
  return claimedCount > 0 && element("details", summary, element("ul", rows));
}

export const VIEWS = {
  queues: {
    title: "Queues",
    search: "Filter by queue",
    empty: "There are no queues.",
    legend: () => [key(bar(1), "used"), key(bar(0, 1), "waiting"), key(bar(0, 0, 0.5), "guaranteed")],
    columns: {
      Queue: branch,
      "Used / max": (queue) => gauges(queue.gauges),
      Applications: (queue) => [
        countLink(queue.applications, "applications", { queue: queue.path }),
        queue.maxApplications > 0 && faint(`${queue.running} of ${queue.maxApplications} running`),
      ],
      Waiting: (queue) => countLink(queue.waiting, "waiting", { queue: queue.path }),
    },
  },
  applications: {
    title: "Applications",
    search: "Filter by application, queue or user",
    empty: "No applications yet. One appears when a pod names this scheduler in spec.schedulerName.",
    columns: {
      Application: (app) => [name(app.id), notes(app.message ? [app.message] : [])],
      State: (app) => badge(app.state),
      Queue: (app) => queueLink(app.queue),
      User: (app) => app.user,
      Uses: (app) => lines(app.uses),
      Placed: (app) => number(app.placed),
      Waiting: (app) => countLink(app.waiting, "waiting", { app: app.id }),
      Age: (app) => age(app.created),
    },
  },
  gangs: {
    title: "Gangs",
    search: "Filter by gang",
    empty: "No gangs. Pods form one with YuniKorn's task groups or with a PodGroup.",
    columns: {
      Gang: (gang) => [name(gang.name), faint(gang.style)],
      State: (gang) => [badge(gang.state), element("div.message", gang.message)],
      Queue: (gang) => queueLink(gang.queue),
      "Placed / minimum": (gang) => element("div.gauges", gang.groups.map(group)),
      Domains: (gang) => gang.domains.map(([level, text]) => element("div.message", faint(level), text)),
      Waiting: (gang) => number(gang.waiting),
      Age: (gang) => age(gang.created),
    },
  },
  waiting: {
    title: "Waiting pods",
    search: "Filter by pod or reason",
    empty: "No pod is waiting.",
    columns: {
      Pod: (pod) => [name(pod.pod), faint(link("applications", { app: pod.app }, pod.app))],
      Why: (pod) => [
        badge(pod.reason),
        element("div.message", pod.message),
        pod.start && element("div.message", element("strong", pod.start)),
        pod.heldOn && faint("Room is kept on ", link("nodes", { q: pod.heldOn }, pod.heldOn)),
      ],
      Queue: (pod) => queueLink(pod.queue),
      "Asks for": (pod) => lines(pod.asks),
      Priority: (pod) => number(pod.priority),
      Age: (pod) => age(pod.created),
    },
  },
  nodes: {
    title: "Nodes",
    search: "Filter by name or label=value",
    empty: "The cluster has no nodes.",
    legend: () => SLOT_STATES.map((state) => key(element(`span.slot.${state}.pod-0`), state)),
    columns: {
      Node: (node) => [name(node.name), faint(node.numa?.policy), element("div", tags(node.tags)), notes(node.notes)],
      "Requested / allocatable": (node) => [gauges(node.gauges), claimed(node)],
      "NUMA map": (node) => numaMap(node.numa),
    },
  },
  usage: {
    title: "GPU-hours",
    search: "Filter by queue, user or device",
    empty: "No pod has held a GPU yet.",
    legend: () => element("a.chip", { href: "gpu-hours.csv" }, "Download CSV"),
    columns: {
      Queue: (row) => queueLink(row.queue),
      User: (row) => row.user || faint("all"),
      Device: (row) => row.resource,
      Hours: (row) => number(row.hours),
      "Recent average": (row) => (row.average === null ? faint("no half-life") : number(row.average)),
    },
  },
};

const NUMERIC = ["Hours", "Recent average", "Applications", "Placed", "Waiting", "Priority", "Age"];

export function table(view, items) {
  const columns = Object.entries(VIEWS[view].columns);
  const kind = (title) => (NUMERIC.includes(title) ? "number" : "text");
  const row = (item) =>
    element(
      "tr",
      { "data-key": item.path ?? item.id ?? item.pod ?? item.name },
      columns.map(([title, cell]) => element(`td.${kind(title)}`, cell(item))),
    );
  return element(
    `table.${view}`,
    { "aria-label": VIEWS[view].title },
    element("thead", element("tr", columns.map(([title]) => element(`th.${kind(title)}`, { scope: "col" }, title)))),
    element("tbody", items.map(row)),
  );
}
