// Names come from users, so they reach the page only as text nodes.

/** @import { Data, Filter, Point, Rates, Series, Summary } from "./data.js" */

const REFRESH_MS = 1000;
const GIVE_UP_MS = 10000;
const HOT_KEYS = 10;
const NEARLY_FULL = 0.7;

/** @type {Record<string, string>} */
const STATUS_COLOURS = {
  hit: "#2a9160",
  stale: "#9bcf6b",
  miss: "#f0a020",
  busy: "#a9753a",
  null: "#7fc3ec",
  absent: "#2f6fc4",
  invalid: "#8a6fd6",
  limited: "#e87ba8",
  challenge: "#96307a",
  failed: "#d6392e",
};
const LINE_COLOURS = ["#d6392e", "#2f6fc4", "#f0a020", "#8a6fd6", "#2a9160", "#e87ba8"];
const STATUSES = Object.keys(STATUS_COLOURS);
const SERVED = ["hit", "stale"];
const NO_ROW = ["null", "absent", "invalid"];
const REFUSED = ["busy", "failed", "limited", "challenge"];

/** @type {(options: Intl.NumberFormatOptions) => (value: number) => string} */
const format = (options) => new Intl.NumberFormat("en", options).format;
const whole = format({ maximumFractionDigits: 0 });
const short = format({ notation: "compact", maximumSignificantDigits: 3 });
const percent = format({ style: "percent", maximumFractionDigits: 1 });
const finePercent = format({ style: "percent", maximumSignificantDigits: 2 });
const rate = (value = 0) => (value < 10 ? short(Number(value.toFixed(2))) : whole(value));
/** @type {(rates: Rates, names: string[]) => number} */
const sum = (rates, names) => names.reduce((total, name) => total + (rates[name] ?? 0), 0);
/** @type {(rates: Rates, names: string[]) => string} */
const share = (rates, names) => percent(sum(rates, names) / (sum(rates, STATUSES) || 1));
/** @type {(prefix: string) => string} */
const policyName = (prefix) => prefix || "(other keys)";

/** @param {string} id */
function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${whole(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} seconds */
function ago(seconds) {
  if (seconds === 0) return "now";
  return seconds < 120 ? `${whole(seconds)} s ago` : `${short(seconds / 60)} min ago`;
}

/**
 * @param {string} tag
 * @param {(Node | string)[]} children
 * @param {Record<string, string | number>} properties
 */
function html(tag, children = [], properties = {}) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number | undefined>} attributes
 */
function svg(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/**
 * Leaves what has not changed alone, and what the user is selecting to copy.
 *
 * @param {string} id
 * @param {Node[]} children
 */
function fill(id, children) {
  const parent = byId(id);
  const selection = getSelection();
  const isSame = children.length === parent.childNodes.length
    && children.every((child, index) => child.isEqualNode(parent.childNodes[index]));
  if (isSame || (selection?.isCollapsed === false && parent.contains(selection.anchorNode))) return;
  parent.replaceChildren(...children);
}

/** @param {number} ratio */
function bar(ratio) {
  const filled = html("i");
  filled.style.width = `${Math.min(1, ratio) * 100}%`;
  return html("span", [filled], { className: "bar" });
}

/** @type {(isTrouble: boolean, ...children: (Node | string)[]) => HTMLElement} */
const flagged = (isTrouble, ...children) => html("span", children, { className: isTrouble ? "trouble" : "" });

/**
 * @param {string} id
 * @param {(Node | string)[][]} rows
 * @param {string} whenEmpty
 */
function table(id, rows, whenEmpty) {
  const cells = rows.map((row) => row.map((cell) => html("td", [cell])));
  if (rows.length === 0) cells.push([html("td", [whenEmpty], { className: "empty", colSpan: 7 })]);
  fill(id, cells.map((row) => html("tr", row)));
}

/**
 * The least of 3, 6, 9, 15, 30... that is not below the peak, so that thirds are round.
 *
 * @param {number} peak
 */
function axisTop(peak) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 3) / 3));
  return [3, 6, 9, 15].map((step) => step * unit).find((top) => top >= peak) ?? 30 * unit;
}

/**
 * The stretches of time in which some node answered.
 *
 * @param {Point[]} points
 */
function unbrokenRuns(points) {
  /** @type {Point[][]} */
  const runs = [[]];
  for (const point of points) {
    if (point.rates) runs[runs.length - 1].push(point);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}

/**
 * Draws stacked areas, or else stepped lines.
 *
 * @param {string} id
 * @param {Point[]} points
 * @param {Series[]} series
 * @param {{ isStacked: boolean }} style
 */
function chart(id, points, series, { isStacked }) {
  const { width, height } = byId(`${id}-chart`).getBoundingClientRect();
  const [left, right, top, bottom] = [42, width - 2, 8, height - 20];
  const runs = unbrokenRuns(points);
  /** @type {(count: number) => (point: Point) => number} */
  const stacked = (count) => (point) => series.slice(0, count).reduce((total, { value }) => total + value(point), 0);
  const highest = axisTop(isStacked ? Math.max(0, ...runs.flat().map(stacked(series.length))) : 3);
  const end = points.at(-1)?.seconds ?? 0;
  const span = Math.max(60, end - (points[0]?.seconds ?? 0));
  /** @type {(seconds: number) => number} */
  const x = (seconds) => right - ((end - seconds) / span) * (right - left);
  /** @type {(value: number) => number} */
  const y = (value) => bottom - (value / highest) * (bottom - top);

  const axes = [0, 1, 2, 3].flatMap((third) => {
    const [value, before] = [(highest * third) / 3, (span * third) / 3];
    const anchor = ["end", "middle", "middle", "start"][third];
    return [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, short(value)),
      svg("text", { x: x(end - before), y: height - 4, "text-anchor": anchor }, ago(before)),
    ];
  });
  const shapes = runs.flatMap((run) => series.map(({ name, colour, value }, index) => {
    /** @type {(level: Series["value"]) => string[]} */
    const trace = (level) => run.map((point) => `${x(point.seconds)},${y(level(point))}`);
    const steps = run.map((point) => `H${x(point.seconds)}V${y(value(point))}`).join("");
    const look = isStacked
      ? { d: `M${[...trace(stacked(index + 1)), ...trace(stacked(index)).reverse()].join("L")}Z`, fill: colour }
      : { d: `M${trace(value)[0]}${steps}`, fill: "none", stroke: colour, "stroke-width": 2 };
    return svg("path", { ...look, "data-series": name });
  }));
  fill(`${id}-chart`, [...axes, ...shapes]);

  const latest = points.at(-1);
  fill(`${id}-legend`, series.map(({ name, colour, value }) => {
    const swatch = html("i");
    swatch.style.background = colour;
    return html("li", [swatch, `${name} `, html("b", [latest?.rates ? rate(value(latest)) : "–"])]);
  }));
}

/** @param {Point[]} points */
function showCharts(points) {
  /** @type {(name: string, label: string, colour: string) => Series} */
  const counter = (name, label, colour) => ({ name: label, colour, value: (point) => point.rates?.[name] ?? 0 });
  const outcomes = STATUSES.map((status) => counter(status, status.toUpperCase(), STATUS_COLOURS[status]));
  chart("outcomes", points, outcomes, { isStacked: true });
  chart("loads", points, [counter("loads", "Leases granted", STATUS_COLOURS.miss)], { isStacked: true });

  const raised = [...new Set(points.flatMap((point) => Object.keys(point.levels)))].sort();
  /** @type {Series[]} */
  const levels = raised.map((prefix, index) => ({
    name: policyName(prefix),
    colour: LINE_COLOURS[index % LINE_COLOURS.length],
    value: (point) => (Object.hasOwn(point.levels, prefix) ? point.levels[prefix] : 0),
  }));
  const calm = { name: "Every policy", colour: STATUS_COLOURS.hit, value: () => 0 };
  chart("levels", points, levels.length > 0 ? levels : [calm], { isStacked: false });
}

/** @param {Summary} summary */
function showTotals({ rates, waiters, null_markers, nodes, errors }) {
  const answering = `${nodes.length - errors.length} of ${nodes.length} nodes`;
  byId("nodes").textContent = nodes.length === 1 ? nodes[0] : answering;
  const totals = {
    "Reads a second": rate(rates.reads),
    "Served from cache": share(rates, SERVED),
    "Asked for no row": share(rates, NO_ROW),
    "Loads a second": rate(rates.loads),
    "Waiting now": whole(waiters),
    "Null markers": whole(null_markers),
  };
  const isKnown = errors.length < nodes.length;
  fill("totals", Object.entries(totals).map(([name, value]) => (
    html("div", [html("dt", [name]), html("dd", [isKnown ? value : "–"])])
  )));
}

/** @param {Filter} filter */
function filterState({ gating, shards, building, saturated, inherited }) {
  const gate = gating === 0 ? "open" : `${gating} of ${shards} gating`;
  const notes = Object.entries({ building, saturated, inherited }).filter(([, holds]) => holds);
  const words = [gating >= shards ? "gating" : gate, ...notes.map(([word]) => word)];
  return flagged(gating < shards || saturated || inherited, words.join(", "));
}

/** @param {Summary} summary */
function showTables({ policies, filters, hot_keys }) {
  table("policies", Object.entries(policies).map(([prefix, { level, rates }]) => [
    policyName(prefix),
    flagged(level > 0, String(level)),
    rate(rates.reads),
    ...[SERVED, NO_ROW, REFUSED].map((statuses) => share(rates, statuses)),
    rate(rates.loads),
  ]), "No node has answered.");

  table("filters", Object.entries(filters).map(([name, filter]) => [
    name,
    filterState(filter),
    whole(filter.items),
    size(filter.bytes),
    filter.estimated_error_rate < 1e-6 ? "< 0.0001%" : finePercent(filter.estimated_error_rate),
    flagged(filter.fill_ratio > NEARLY_FULL, `${whole(filter.fill_ratio * 100)}%`, bar(filter.fill_ratio)),
  ]), "None found. Build one with redis-guard load.");

  table("hot-keys", hot_keys.slice(0, HOT_KEYS).map(([key, reads]) => (
    [key, html("span", [whole(reads), bar(reads / hot_keys[0][1])])]
  )), "No reads in the last few seconds.");
}

/** @type {(errors: string[]) => void} */
const showErrors = (errors) => fill("errors", errors.map((error) => html("p", [error])));

/** @returns {Promise<Data>} */
async function fetchData() {
  const response = await fetch("data", { signal: AbortSignal.timeout(GIVE_UP_MS) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {Data} data */
function show({ now, points }) {
  showErrors(now.errors);
  showTotals(now);
  showTables(now);
  showCharts(points);
}

function refresh() {
  fetchData()
    .then(show, (error) => showErrors([`Not live: no data from redis-guard serve. ${error.message}`]))
    .finally(() => setTimeout(refresh, REFRESH_MS));
}

refresh();
