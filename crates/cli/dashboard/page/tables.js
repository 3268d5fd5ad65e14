// The tables of policies, filters, followers, nodes and hot keys.

/** @import { Content, Feed, Filter, RedisNode, Summary } from "./data.js" */

import { byId, fill, flagged, html, update } from "./dom.js";
import { UNKNOWN, duration, finePercent, ifKnown, policyName, rate, size, whole } from "./format.js";
import { NO_ROW, REFUSED, SERVED, share } from "./series.js";

const FIRST_ROWS = 10;
const NEARLY_FULL = 0.7;
const NO_ANSWER = "Unknown: no node answers.";
const ROLES = { primary: "primary", replica: "replica", spare: "no slots" };

class Table {
  #id;
  #isExpanded = false;
  /** @type {Content[][]} */
  #rows = [];
  #whenEmpty = "";

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
    document.addEventListener("selectionchange", () => this.#draw());
    byId(`${id}-more`).addEventListener("click", () => {
      this.#isExpanded = !this.#isExpanded;
      getSelection()?.removeAllRanges();
      this.#draw();
    });
  }

  /**
   * @param {Content[][]} rows
   * @param {string} whenEmpty
   */
  show(rows, whenEmpty) {
    this.#rows = rows;
    this.#whenEmpty = whenEmpty;
    this.#draw();
  }

  // Rows change places, so a table holds still for whoever is copying from it, and says so.
  #draw() {
    const [body, more, selection] = [byId(this.#id), byId(`${this.#id}-more`), getSelection()];
    const isPaused = selection?.isCollapsed === false && selection.containsNode(body, true);
    byId(`${this.#id}-paused`).hidden = !isPaused;
    if (isPaused) return;

    const titles = [...body.parentElement?.querySelectorAll("th") ?? []];
    /** @type {(content: Content, column: number) => HTMLElement} */
    const cell = (content, column) => {
      const element = html("td", [typeof content === "string" ? content : content.cloneNode(true)], titles[column].className);
      element.dataset.label = titles[column].textContent ?? "";
      return element;
    };
    const rows = this.#rows.slice(0, this.#isExpanded ? undefined : FIRST_ROWS).map((row) => html("tr", row.map(cell)));
    const empty = Object.assign(html("td", [this.#whenEmpty], "empty"), { colSpan: titles.length });
    update(body, rows.length > 0 ? rows : [html("tr", [empty])]);
    more.hidden = this.#rows.length <= FIRST_ROWS;
    update(more, [this.#isExpanded ? `Show the first ${FIRST_ROWS}` : `Show all ${this.#rows.length}`]);
  }
}

const [policyTable, filterTable, feedTable, nodeTable, hotKeyTable] = ["policies", "filters", "feeds", "nodes", "hot-keys"].map((id) => new Table(id));

/** @param {number} ratio */
function bar(ratio) {
  const filled = html("i");
  filled.style.width = `${Math.min(1, ratio) * 100}%`;
  return html("span", [filled], "bar");
}

/** @param {Summary} summary */
function showPolicies({ policies, rates: measured }) {
  /** @type {(figure: string) => string} */
  const ifMeasured = (figure) => (measured ? figure : UNKNOWN);
  policyTable.show(policies.map(({ prefix, rates, level, is_breaker_open }) => [
    policyName(prefix),
    ifMeasured(rate(rates.reads)),
    ...[SERVED, NO_ROW, REFUSED].map((statuses) => ifMeasured(share(rates, statuses))),
    ifMeasured(rate(rates.loads)),
    flagged(level > 0 && "warning", String(level)),
    flagged(is_breaker_open && "critical", is_breaker_open ? "open" : UNKNOWN),
  ]), NO_ANSWER);
}

/** @param {Filter} filter */
function filterRow(filter) {
  const figures = [
    whole(filter.items),
    size(filter.bytes),
    filter.estimated_error_rate < 1e-6 ? "< 0.0001%" : finePercent(filter.estimated_error_rate),
    ifKnown(filter.mark_age_ms, duration),
    flagged(filter.fill_ratio > NEARLY_FULL && "warning", `${whole(filter.fill_ratio * 100)}%`, bar(filter.fill_ratio)),
  ];
  const state = flagged(filter.is_troubled && "warning", filter.state);
  return [filter.name, state, ...figures.map((figure) => (filter.shards_read > 0 ? figure : UNKNOWN))];
}

/** @param {Summary} summary */
function showFilters({ filters: { listed, left_out, is_complete, unlisted_bytes } }) {
  const none = unlisted_bytes > 0 ? "None that this user can see." : "None found. Build one with redis-guard load.";
  filterTable.show(listed.map(filterRow), is_complete ? none : "Unknown: not every primary has been searched.");
  fill("filter-names", ...listed.map(({ name }) => html("option", [name])));
  const notes = [
    !is_complete && listed.length > 0 && "There may be more: not every primary has been searched.",
    left_out > 0 && `${whole(left_out)} more are in the metrics only. Those with a fault come first.`,
    unlisted_bytes > 0 && `${size(unlisted_bytes)} of filters are in another database, or hidden from this user.`,
  ];
  fill("filters-note", notes.filter(Boolean).join(" "));
}

/** @param {Feed} feed */
function feedRow({ name, prefixes, state, age_ms, barriers, failures, mean_ms }) {
  return [
    name,
    prefixes.join(", "),
    flagged(state !== "current" && "warning", state),
    ifKnown(age_ms, duration),
    ifKnown(barriers, rate),
    ifKnown(mean_ms, (ms) => `${ms.toFixed(1)} ms`),
    flagged(Boolean(failures) && "warning", ifKnown(failures, rate)),
  ];
}

/** @param {RedisNode} node */
function nodeRow({ address, role, error, down_ms, reads }) {
  const state = flagged(error !== null && "critical", error === null ? "up" : `down ${duration(down_ms ?? 0)}`);
  return [address, ROLES[role], state, ifKnown(reads, rate)];
}

/** @param {Summary} summary */
export function showTables(summary) {
  const { nodes, hot_keys } = summary;
  const [down, up] = [nodes.filter(({ error }) => error !== null), nodes.filter(({ error }) => error === null)];
  showPolicies(summary);
  showFilters(summary);
  byId("feeds-section").hidden = summary.feeds.length === 0;
  feedTable.show(summary.feeds.map(feedRow), "");
  nodeTable.show([...down, ...up].map(nodeRow), NO_ANSWER);
  const idle = summary.is_partial ? "None on the nodes that answer." : "No reads in the last few seconds.";
  const hottest = hot_keys.map(([key, reads]) => [key, html("span", [whole(reads), bar(reads / (hot_keys[0][1] || 1))])]);
  hotKeyTable.show(hottest, up.length > 0 ? idle : NO_ANSWER);
}
