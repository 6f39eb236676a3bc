// Numbers and times, for people to read.

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const withCommas = (text) => text.replace(/^\d{4,15}(?!\d)/, (digits) => number(Number(digits)));

export function duration(seconds) {
  const [unit, size] = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ].find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.floor(Math.max(seconds, 0) / size)}\u00a0${unit}`;
}

export function clockTime(seconds, timeStyle = "short") {
  return new Date(seconds * 1000).toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
}

const rounded = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });

function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 6);
  return rounded(value / 1024 ** power) + ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power];
}

export const UNITS = { count: rounded, cpu: (thousandths) => rounded(thousandths / 1000), bytes, seconds: duration };

/** Of RESOURCE@LABEL=VALUE, the value goes first. */
export const resourceName = (resource) =>
  resource.replace(/^(.+)@.+=(.+)$/, "$2 · $1").replace("deviceclass.resource.kubernetes.io/", "class ");
