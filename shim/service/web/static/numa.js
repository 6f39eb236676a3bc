// A node's CPUs and devices: a box for each NUMA node, a column for each core, a square for each CPU.
// Each pod has a number, since colours alone cannot tell many apart.

import { element } from "./dom.js";
import { card, faint, gauge, key, notes, podLink } from "./parts.js";

const STATES = ["free", "held", "predicted", "reserved", "unhealthy"];
const GOLDEN_ANGLE = 137.508;

export function numaMap(numa) {
  const slots = numa.zones.flatMap(({ cores = [], devices = [] }) => [...cores.flat(), ...devices]);
  const pods = [...new Set(slots.flatMap((slot) => slot.pods))].sort(
    new Intl.Collator("en", { numeric: true }).compare,
  );
  const square = (kind, state, pod, title) => {
    const index = pods.indexOf(pod);
    const style = pod && { "--hue": (260 + index * GOLDEN_ANGLE).toFixed() };
    return element(`span.slot.${kind}.${state}`, { title, style }, pod && index + 1);
  };
  const slot = (kind, each) =>
    square(kind, each.state, each.pods[0], `${each.kind} ${each.id}: ${[each.state, ...each.pods].join(", ")}`);
  const device = (each) =>
    element(
      "li",
      slot("device", each),
      element("div", element("code", each.id), " ", element("span.faint", each.pods.join(", ") || each.state)),
    );
  const zone = ({ name, cores = [], devices = [], gauges = [] }) =>
    element(
      "div.zone",
      element("b", name),
      cores.length > 0 && [
        freeOf("CPUs", cores.flat()),
        element(
          "div.slots",
          cores.map((core) =>
            element(
              "span.core",
              core.map((cpu) => slot("cpu", cpu)),
            ),
          ),
        ),
      ],
      byKind(devices).map(([kind, all]) => [freeOf(kind, all), element("ul.devices", all.map(device))]),
      gauges.map((each) => gauge(each)),
    );
  const holder = (pod) => {
    const own = byKind(slots.filter((each) => each.pods.includes(pod)));
    const held = own.map(
      ([kind, all]) => `${kind} ${kind === "CPU" ? ranges(all) : [...new Set(all.map(({ id }) => id))].join(", ")}`,
    );
    return element(
      "li",
      { "data-key": pod },
      square("holder", "held", pod),
      element("div", podLink(...pod.split("/"), pod), faint(held.join("; "))),
    );
  };
  return card(
    "NUMA map",
    slots.length > 0 &&
      element(
        "div.keys",
        STATES.map((state) => key(square("sample", state), state)),
      ),
    element("div.zones", numa.zones.map(zone)),
    notes(numa.faults),
    pods.length > 0 && element("ul.holders", pods.map(holder)),
  );
}

/** Those that DRA drivers publish. */
export function claimableDevices(devices) {
  const states = devices.map((each) => ({
    ...each,
    state: each.holders.length ? "held" : each.obstacle ? "reserved" : "free",
  }));
  const device = ({ id, state, holders, obstacle }) =>
    element(
      "li",
      element(`span.slot.device.${state}`),
      element("div", element("code", id), " ", element("span.faint", holders.join("; ") || obstacle || state)),
    );
  const driver = ([kind, all]) => element("div.zone", freeOf(kind, all), element("ul.devices", all.map(device)));
  return devices.length > 0 && card("Devices of DRA drivers", element("div.zones", byKind(states).map(driver)));
}

const byKind = (slots) => [...Map.groupBy(slots, (slot) => slot.kind)];

function freeOf(kind, slots) {
  const free = slots.filter((slot) => slot.state === "free").length;
  return element(
    "div.figures",
    element("span.label", kind),
    element("span.figure", element("b", free), ` of ${slots.length} free`),
  );
}

function ranges(cpus) {
  const ids = new Set(cpus.map(({ id }) => id).sort((a, b) => a - b));
  const ends = [...ids].filter((id) => !ids.has(id + 1));
  return [...ids]
    .filter((id) => !ids.has(id - 1))
    .map((id, at) => (id === ends[at] ? id : `${id}–${ends[at]}`))
    .join(", ");
}
