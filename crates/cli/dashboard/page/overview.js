// The top of the page: what is down, the two answers, and the main figures.

/** @import { Answer, Content, Summary } from "./data.js" */

import { byId, fill, flagged, html } from "./dom.js";
import { UNKNOWN, duration, ifKnown, rate, whole } from "./format.js";
import { NO_ROW, SERVED, share } from "./series.js";

const MOST_ERRORS = 3;

/** @type {(text: string) => Content[]} */
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", [part]) : part));

/** @type {(figures: Record<string, Content>) => HTMLElement[]} */
const tiles = (figures) => Object.entries(figures).map(([name, value]) => html("div", [html("dt", [name]), html("dd", [value])]));

/**
 * @param {string} id
 * @param {Answer} answer
 */
function showAnswer(id, { severity, verdict, basis, findings }) {
  byId(id).className = `answer ${severity}`;
  fill(`${id}-verdict`, verdict);
  fill(
    `${id}-findings`,
    ...(basis ? [html("li", [basis])] : []),
    ...findings.map(({ severity, what, remedy }) => html("li", [html("b", [what]), html("span", withCode(remedy))], severity)),
  );
}

/** @param {Summary} summary */
function showNodes({ nodes }) {
  const errors = nodes.flatMap(({ error }) => error ?? []);
  const more = errors.length > MOST_ERRORS ? [`And ${errors.length - MOST_ERRORS} more: see Nodes, below.`] : [];
  fill("errors", ...[...errors.slice(0, MOST_ERRORS), ...more].map((error) => html("p", [error])));
  fill("answering", nodes.length === 1 ? nodes[0].address : `${nodes.length - errors.length} of ${nodes.length} nodes answer`);
}

/** @param {Summary} summary */
function showTotals({ rates, is_partial, has_unseen_loads, waiters, null_markers, breakers_open, follower_lag_ms, filters }) {
  const lag = follower_lag_ms === null && filters.is_complete ? "no marks" : ifKnown(follower_lag_ms, duration);
  fill("totals", ...tiles({
    "Reads a second": ifKnown(rates, (it) => rate(it.reads)),
    "From the cache": ifKnown(rates, (it) => share(it, SERVED)),
    "Asked for no row": ifKnown(rates, (it) => share(it, NO_ROW)),
    "Loads a second": ifKnown(has_unseen_loads ? null : rates, (it) => rate(it.loads)),
    "Waiting now": ifKnown(waiters, whole),
    "Null markers": ifKnown(null_markers, whole),
    "Open breakers": flagged(Boolean(breakers_open) && "critical", ifKnown(breakers_open, whole)),
    "Follower's lag": lag,
  }));
  fill("totals-note", rates && is_partial ? "These figures lack a primary that is down, or has only just answered." : "");
}

/** @param {Summary} summary */
function showTags({ tags, rates, is_partial }) {
  fill("tags", ...tiles(tags ? {
    "Invalidated/s": rates ? rate(tags.invalidations_per_second) : UNKNOWN,
    "Misses/s": ifKnown(rates, (it) => rate(it.tag_misses)),
    "Tagged values": whole(tags.entries),
    "History": duration(tags.history_ms),
  } : {}));
  const unused = is_partial ? "Unknown: a primary gave no figures." : "Not in use.";
  fill("tags-note", tags ? "A tagged value that is older than the history is a miss." : unused);
}

/** @param {Summary} summary */
export function showOverview(summary) {
  showNodes(summary);
  showAnswer("database", summary.answers.database);
  showAnswer("readers", summary.answers.readers);
  showTotals(summary);
  showTags(summary);
}

/** @param {string} why */
export function showNotLive(why) {
  fill("errors", html("p", [why]));
  fill("answering");
  for (const id of ["database", "readers"]) {
    showAnswer(id, { severity: "unknown", verdict: "Unknown", basis: "This page is not live.", findings: [] });
  }
}
