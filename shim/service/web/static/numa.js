// A node's NUMA map: a box for each NUMA node, a column for each core, a square for each CPU.

import { element, faint, gauge, notes } from "./parts.js";

const COLOURS = 6;
export const SLOT_STATES = ["free", "held", "predicted", "reserved", "unhealthy"];

export function numaMap(numa) {
  if (!numa) return faint("No topology report");
  const holdings = new Map();
  for (const slot of numa.zones.flatMap(({ cores = [], devices = [] }) => [...cores.flat(), ...devices])) {
    for (const pod of slot.pods) holdings.set(pod, (holdings.get(pod) ?? new Set()).add(slot.name));
  }
  const pods = [...holdings.keys()];
  const colour = (pod) => `pod-${pods.indexOf(pod) % COLOURS}`;
  const square = (kind) => (slot) =>
    element(`span.slot.${kind}.${slot.state}.${slot.pods.length ? colour(slot.pods[0]) : "nobody"}`, {
      title: `${slot.name}: ${[slot.state, ...slot.pods].join(", ")}`,
    });
  const zone = ({ name, cores = [], devices = [], gauges = [] }) =>
    element(
      "div.zone",
      element("div.figures", element("b", name), element("span", freeOf(cores.flat(), "CPUs"), freeOf(devices, "devices"))),
      element("div.slots", cores.map((core) => element("span.core", core.map(square("cpu"))))),
      element("div.slots", devices.map(square("device"))),
      gauges.map(gauge),
    );
  const holder = ([pod, slots]) => element("li", element(`span.slot.held.${colour(pod)}`), ` ${pod}: `, listed([...slots]));
  return [
    element("div.zones", numa.zones.map(zone)),
    notes(numa.faults),
    pods.length > 0 && element("details", element("summary", `Who holds what (${pods.length})`), element("ul", [...holdings].map(holder))),
  ];
}

function freeOf(slots, what) {
  const free = slots.filter((slot) => slot.state === "free").length;
  return slots.length > 0 && element("span.free-count", `${free} of ${slots.length} ${what} free`);
}

function listed(names) {
  const cpus = names.filter((name) => name.startsWith("CPU ")).map((name) => Number(name.slice(4)));
  const devices = names.filter((name) => !name.startsWith("CPU "));
  return [...(cpus.length ? [`CPU ${cpus.sort((a, b) => a - b).join(", ")}`] : []), ...devices].join("; ");
}
