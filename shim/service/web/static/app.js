// Asks the server for the view that the address names, draws it, and keeps it fresh.

import { address, changed, filters, place } from "./address.js";
import { element, fill } from "./dom.js";
import { number } from "./format.js";
import { link } from "./parts.js";
import { ask, followStatus, freshness, showStatus } from "./status.js";
import { filterChips, pager, table } from "./table.js";
import { VIEWS } from "./views.js";

const RETRY_SECONDS = 3,
  TYPING_MS = 250,
  PATIENCE_MS = 30000;

const byId = (id) => document.getElementById(id);
const search = byId("search");
let request,
  timer,
  counts = {},
  subject = "",
  pageNumber = "";

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController());
  const { view, given } = place(),
    { hash } = location;
  if (!Object.hasOwn(VIEWS, view)) return;
  let pause, reply;
  try {
    reply = await ask(`${view}?${new URLSearchParams(given)}`, PATIENCE_MS, own.signal);
    pause = reply.pause;
    Object.assign(freshness, { at: Date.now() / 1000 - reply.age, pause: pause + reply.age, problem: "" });
  } catch (error) {
    if (own.signal.aborted) return;
    pause = Math.max(RETRY_SECONDS, error.retryAfter ?? 0);
    freshness.problem = error.message;
  }
  if (hash !== location.hash) return; // the event for the new address is still to come
  timer = setTimeout(poll, 1000 * pause);
  if (reply) draw(view, reply.data, reply.now);
  showStatus();
}

/** Not while nobody looks. */
function poll() {
  if (freshness.paused || document.hidden) timer = setTimeout(poll, 250);
  else refresh();
}

function draw(name, data, now) {
  const view = VIEWS[name],
    { q, id } = place().given;
  const everything = link(name, { id }, "Show all");
  counts = data.counts;
  drawTabs();
  byId("content").removeAttribute("aria-busy");
  if (data.gone) return drawNothing(data.gone, " ", link(view.tab, {}, `See all ${view.tab}`));
  fill("filters", filterChips(data), view.extra?.());
  if (data.fault) return drawTable(empty("Cannot show this: ", data.fault, ". ", everything));
  fill("lead", view.lead?.(data, now));
  if (!data.items) return drawTable();
  fill("fields", `Words, or FIELD=VALUE, also with != < >. Fields: ${data.fields.join(", ")}`);
  const filtered = q || Object.keys(filters()).length;
  if (!data.total) drawTable(empty(filtered ? ["Nothing matches. ", everything] : view.empty));
  else drawTable(view.draw?.(data) ?? table(name, view.columns, data, now), pager(data));
}

const empty = (...children) => element("p.card.empty", children);

function drawTable(content, pages) {
  byId("tools").hidden = !VIEWS[place().view].example;
  fill("content", content);
  fill("pager", pages);
}

function drawNothing(...why) {
  byId("tools").hidden = true;
  for (const id of ["lead", "pager"]) fill(id);
  fill("content", empty(why));
}

function drawTabs() {
  const { view } = place(),
    current = VIEWS[view]?.tab ?? view;
  const tab = ([name, { title }]) =>
    title &&
    element(
      "a",
      { href: address(name), "aria-current": name === current && "page" },
      title,
      counts[name] > 0 && element("span.count", number(counts[name])),
    );
  fill("tabs", Object.entries(VIEWS).map(tab));
}

function arrive() {
  const { view, given } = place(),
    known = Object.hasOwn(VIEWS, view);
  if (subject !== (subject = address(view, { id: given.id }))) {
    freshness.at = 0;
    drawNothing(known ? "Loading…" : "There is no such view.");
    scrollTo(0, 0);
  } else if (pageNumber !== given.page) {
    byId("tools").scrollIntoView({ block: "nearest" });
  }
  pageNumber = given.page;
  document.title = `${given.id ?? VIEWS[view]?.title ?? "Not found"} · shim-scheduler`;
  search.placeholder = `Filter, such as ${VIEWS[view]?.example}`;
  search.value = given.q ?? "";
  byId("content").setAttribute("aria-busy", known);
  drawTabs();
  refresh();
}

search.addEventListener("input", () => {
  history.replaceState(null, "", changed({ q: search.value.trim() }));
  request?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
});

byId("pause").addEventListener("click", () => {
  freshness.paused = !freshness.paused;
  fill("pause", freshness.paused ? "Resume" : "Pause");
  if (freshness.paused) showStatus();
  else refresh();
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("hashchange", arrive);
arrive();
followStatus();
