// The outcomes of a read, and the series that the three charts make of them.

/** @import { Point, Rates, Series } from "./data.js" */

import { percent, policyName } from "./format.js";

/** @type {Record<string, string>} */
const STATUS_COLOURS = {
  hit: "#2a9160",
  stale: "#9bcf6b",
  miss: "#f0a020",
  bypass: "#d9701a",
  busy: "#a9753a",
  null: "#7fc3ec",
  absent: "#2f6fc4",
  invalid: "#8a6fd6",
  limited: "#e87ba8",
  challenge: "#b13d92",
  failed: "#d6392e",
};
const LINE_COLOURS = ["#d6392e", "#2f6fc4", "#f0a020", "#8a6fd6", "#2a9160", "#e87ba8"];
const STATUSES = Object.keys(STATUS_COLOURS);
export const SERVED = ["hit", "stale"];
export const NO_ROW = ["null", "absent", "invalid"];
export const REFUSED = ["busy", "failed", "limited", "challenge"];

/** @type {(rates: Rates, names: string[]) => number} */
const sum = (rates, names) => names.reduce((total, name) => total + (rates[name] ?? 0), 0);

/** @type {(rates: Rates, statuses: string[]) => string} */
export const share = (rates, statuses) => percent(sum(rates, statuses) / (sum(rates, STATUSES) || 1));

/** @type {(counter: string, name: string, colour: string) => Series} */
const counted = (counter, name, colour) => ({ name, colour, value: (point) => point.rates?.[counter] ?? 0 });

export const OUTCOMES = STATUSES.map((status) => counted(status, status.toUpperCase(), STATUS_COLOURS[status]));
export const LOADS = [counted("loads", "Loads", STATUS_COLOURS.miss)];

/**
 * A line for each policy whose defence was raised at some point.
 *
 * @param {Point[]} points
 * @returns {Series[]}
 */
export function levels(points) {
  const raised = [...new Set(points.flatMap((point) => Object.keys(point.levels)))].sort();
  if (raised.length === 0) return [{ name: "Every policy", colour: STATUS_COLOURS.hit, value: () => 0 }];
  return raised.map((prefix, index) => ({
    name: policyName(prefix),
    colour: LINE_COLOURS[index % LINE_COLOURS.length],
    value: (point) => (Object.hasOwn(point.levels, prefix) ? point.levels[prefix] : 0),
  }));
}
