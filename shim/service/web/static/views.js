// Every view: its tab, what stands above its table, and the table's columns.

import { element } from "./dom.js";
import * as lists from "./lists.js";
import * as pages from "./pages.js";
import { barLegend, faint } from "./parts.js";
import { racks } from "./racks.js";

const OF_PODS = { columns: lists.PODS, example: "state=Waiting", empty: "It has no pods." };

export const VIEWS = {
  overview: { title: "Overview", lead: pages.overview },
  queues: {
    title: "Queues",
    columns: lists.QUEUES,
    example: "research waiting>0",
    extra: () => element("div.keys", barLegend()),
  },
  jobs: {
    title: "Jobs",
    columns: lists.JOBS,
    example: "queue=root.a gpu>=8",
    empty: "No jobs yet. One appears when a pod names this scheduler in spec.schedulerName.",
  },
  gangs: {
    title: "Gangs",
    columns: lists.GANGS,
    example: "queue=root.a missing>0",
    empty: "No gangs. Pods form one with YuniKorn's task groups or with a PodGroup.",
  },
  waiting: { title: "Waiting", columns: lists.WAITING, example: "user=sue age>1h", empty: "No pod is waiting." },
  pods: { title: "Pods", columns: lists.PODS, example: "train namespace=ml", empty: "The cluster has no pods." },
  nodes: { title: "Nodes", columns: lists.NODES, example: "rack=r1 free-gpu>=4", empty: "The cluster has no nodes." },
  racks: { title: "Racks", draw: racks, example: "job=train", empty: "The cluster has no nodes." },
  evictions: {
    title: "Evictions",
    columns: lists.EVICTIONS,
    example: "for-queue=root.a age<1h",
    empty: "This process has evicted no pod to make room for another.",
    extra: () => faint("Each replica knows only the preemptions that it made as the leader, since it started."),
  },
  usage: {
    title: "GPU-hours",
    columns: lists.USAGE,
    example: "user=sue held>100",
    empty: "No pod has held a GPU yet.",
    extra: () => element("a.chip", { href: "gpu-hours.csv" }, "Download CSV"),
  },
  queue: {
    tab: "queues",
    lead: pages.queue,
    columns: lists.JOBS,
    example: "user=sue gpu>=8",
    empty: "It has no jobs.",
  },
  job: { tab: "jobs", lead: pages.job, ...OF_PODS },
  gang: { tab: "gangs", lead: pages.gang, ...OF_PODS },
  node: { tab: "nodes", lead: pages.node, ...OF_PODS },
};
