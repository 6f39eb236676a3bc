// The address after `#` says what to show. The server filters and pages; this file asks it and keeps the page fresh.

import { address, badge, element, fill, gauge, link, number } from "./parts.js";
import { table, VIEWS } from "./views.js";

const REFRESH_MS = 3000;
const TYPING_MS = 200;
const PATIENCE_MS = 30000;
const QUEUES_REFUSED = "The latest queue configuration was refused, so the one before it is still in force. shim check says why.";

const byId = (id) => document.getElementById(id);
const search = byId("search");
let request, timer, counts = {}, drawn = "", paused = false;

function place() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view: Object.hasOwn(VIEWS, view) ? view : "queues", filter: Object.fromEntries(new URLSearchParams(query)) };
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController());
  const { view, filter } = place();
  let pause = REFRESH_MS, problem = "";
  try {
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]);
    const reply = await fetch(`dashboard/data/${view}?${new URLSearchParams(filter)}`, { signal });
    const data = await reply.json();
    pause = Math.max(pause, 1000 * reply.headers.get("Retry-After"));
    if (reply.ok) draw(view, filter, data);
    else problem = `The scheduler says: ${data.message}.`;
  } catch (error) {
    if (own.signal.aborted) return;
    problem = `No answer from the scheduler (${error.message}). Is it, or kubectl port-forward, still running?`;
  }
  say("problem", problem && `${problem} ${drawn ? "What is shown may be out of date. " : ""}${paused ? "" : "Trying again."}`);
  if (problem && !drawn) fill("content", element("p.empty", "Nothing to show yet."));
  byId("content").removeAttribute("aria-busy");
  timer = setTimeout(poll, pause);
}

/** Not while nobody looks, or while somebody is copying text. */
function poll() {
  const copying = !getSelection().isCollapsed;
  if (paused || document.hidden || copying) timer = setTimeout(poll, 500);
  else refresh();
}

/** Only when it changes, or a screen reader would say it again and again. */
function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function draw(view, filter, data) {
  const minute = Math.floor(Date.now() / 60000);
  const picture = JSON.stringify([view, filter, data, minute]);
  if (picture === drawn) return;
  drawn = picture;
  counts = data.counts;
  say("name", data.name);
  say("notice", data.queuesRefused ? QUEUES_REFUSED : "");
  keepingPlace(() => {
    fill("role", badge(data.leads ? "Leader" : "Standby"));
    fill("cluster", data.gauges.map(gauge));
    drawTabs(view);
    fill("filters", chips(view, filter, data.states ?? []), VIEWS[view].legend?.());
    fill("content", data.total ? table(view, data.items) : nothing(view, filter));
    fill("pager", data.total > 0 && pager(view, filter, data));
  });
}

/** Drawing replaces elements. Keep the keyboard's focus, and what was unfolded. */
function keepingPlace(redraw) {
  const controls = () => [...document.querySelectorAll("a, summary")];
  const identity = (control) =>
    [control.closest("[data-key]")?.dataset.key, control.tagName, control.dataset.role ?? control.getAttribute("href")].join();
  const focused = controls().includes(document.activeElement) && identity(document.activeElement);
  const open = [...document.querySelectorAll("details[open] > summary")].map(identity);
  redraw();
  for (const control of controls()) {
    if (open.includes(identity(control))) control.parentElement.open = true;
    if (identity(control) === focused) control.focus({ preventScroll: true });
  }
}

function drawTabs(current) {
  const tab = ([view, { title }]) =>
    element(
      "a",
      { href: address(view), "aria-current": view === current && "page", "data-role": `tab ${view}` },
      title,
      view in counts && element("span.count", number(counts[view])),
    );
  fill("tabs", Object.entries(VIEWS).map(tab));
}

function chips(view, filter, states) {
  const chip = (name, value, text) => {
    const chosen = filter[name] === value;
    const href = address(view, { ...filter, page: "", [name]: chosen ? "" : value });
    return element("a.chip", { href, "aria-current": chosen, "data-role": `${name} ${value}` }, text, chosen && " ×");
  };
  const all = new Map([...(filter.state ? [[filter.state, 0]] : []), ...states].sort());
  return [
    ["queue", "app"].map((name) => filter[name] && chip(name, filter[name], `${name}: ${filter[name]}`)),
    [...all].map(([state, count]) => chip("state", state, [state, element("span.count", number(count))])),
  ];
}

function nothing(view, filter) {
  const filtered = filter.q || filter.queue || filter.app || filter.state;
  return element("p.empty", filtered ? ["Nothing matches. ", link(view, {}, "Show all")] : VIEWS[view].empty);
}

function pager(view, filter, { page, pages, first, items, total }) {
  const step = (text, to) =>
    to >= 1 && to <= pages && to !== page
      ? element("a.chip", { href: address(view, { ...filter, page: to }), "data-role": text }, text)
      : element("span.chip", { "aria-disabled": "true" }, text);
  return [
    element("span.faint", `${number(first)}–${number(first + items.length - 1)} of ${number(total)}`),
    pages > 1 && [step("First", 1), step("Previous", page - 1), step("Next", page + 1), step("Last", pages)],
  ];
}

function arrive() {
  const { view, filter } = place();
  if (!drawn.startsWith(`["${view}"`)) {
    drawn = "";
    fill("filters");
    fill("pager");
    fill("content", element("p.empty", "Loading…"));
  }
  document.title = `${VIEWS[view].title} · shim-scheduler`;
  search.placeholder = `${VIEWS[view].search}  ( / )`;
  search.value = filter.q ?? "";
  byId("content").setAttribute("aria-busy", "true");
  keepingPlace(() => drawTabs(view));
  scrollTo(0, 0);
  refresh();
}

search.addEventListener("input", () => {
  const { view, filter } = place();
  history.replaceState(null, "", address(view, { ...filter, page: "", q: search.value.trim() }));
  request?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
});

byId("pause").addEventListener("click", () => {
  paused = !paused;
  say("pause", paused ? "Resume" : "Pause");
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("hashchange", arrive);
arrive();
