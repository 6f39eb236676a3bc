// Whether what is shown can be believed. The scheduler's status is asked for apart from the view, which may be slow.

import { fill } from "./dom.js";
import { clockTime, duration } from "./format.js";
import { badge } from "./parts.js";

const EVERY_MS = 2000,
  PATIENCE_MS = 3000;
const LATE_SECONDS = 10,
  STUCK_SECONDS = 5;
const QUEUES_REFUSED =
  "The latest queue configuration was refused, so the one before it is still in force. shim check says why.";

/** `at` is the time of the view's data by this browser's clock, and `pause` the time until it is asked for again. */
export const freshness = { at: 0, pause: 0, paused: false, problem: "" };
let status = null,
  silence = "";

/** A reply's JSON. An error's message is for the page to show. */
export async function ask(path, patience, signal = new AbortController().signal) {
  let reply, body;
  try {
    reply = await fetch(`dashboard/data/${path}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) });
    body = await reply.json();
  } catch {
    throw new Error("No answer from the scheduler. Is it, or kubectl port-forward, still running?");
  }
  if (reply.ok) return body;
  throw Object.assign(new Error(`The scheduler says: ${body.message}.`), {
    retryAfter: Number(reply.headers.get("Retry-After")),
  });
}

export async function followStatus() {
  try {
    if (!document.hidden) [status, silence] = [await ask("status", PATIENCE_MS), ""];
  } catch (error) {
    silence = error.message;
  }
  showStatus();
  setTimeout(followStatus, EVERY_MS);
}

export function showStatus() {
  const now = Date.now() / 1000,
    failing = Object.entries(status?.failing ?? {});
  const lost = status?.lostSeconds > 0 && failing.length > 0,
    stuck = status?.silentSeconds > STUCK_SECONDS;
  const at = Math.min(
    freshness.at,
    lost && !silence ? now - status.lostSeconds : now,
    stuck && !silence ? now - status.silentSeconds : now,
  );
  const problem =
    silence ||
    (lost && `The scheduler has lost the API server, and places nothing: ${failing[0][1]}.`) ||
    (stuck && "The scheduling loop is stuck.") ||
    freshness.problem;
  const old = problem || now - at > freshness.pause + LATE_SECONDS;
  const [word, tone] = freshness.paused ? ["Paused", "warn"] : old ? ["Old data", "bad"] : ["Live", "good"];
  const role = silence
    ? badge("No answer", "bad")
    : lost
      ? badge("Cut off", "bad")
      : stuck
        ? badge("Stuck", "bad")
        : status && badge(status.leads ? "Leader" : "Standby");
  const notices = [
    status?.queuesRefused && QUEUES_REFUSED,
    !lost && failing.map(([kind, error]) => `The scheduler cannot follow ${kind}: ${error}.`),
  ];
  if (status) fill("name", status.name);
  fill("role", role);
  fill("problem", problem && [problem, at > 0 && " What is shown may be out of date."]);
  fill("notice", notices.flat().filter(Boolean).join(" "));
  fill(
    "freshness",
    at > 0 && [
      badge(word, tone),
      ` as of ${clockTime(at, "medium")}`,
      (old || freshness.paused) && `, ${duration(now - at)} ago`,
    ],
  );
  document.body.classList.toggle("stale", Boolean(problem));
}
