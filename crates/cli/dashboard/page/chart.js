// Draws series over time. Where figures are lacking, it shades the time and draws no guess.

/** @import { Point, Series } from "./data.js" */

import { Cursor, labelled } from "./cursor.js";
import { byId, fill, html, svg } from "./dom.js";
import { short, whole } from "./format.js";

/**
 * The least of 3, 6, 9, 15, 30... that is not below the peak, so that thirds are round.
 *
 * @param {number} peak
 */
function axisTop(peak) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 3) / 3));
  return [3, 6, 9, 15].map((step) => step * unit).find((top) => top >= peak) ?? 30 * unit;
}

/** The room that a label of the time axis needs. */
const LABEL_PX = 90;
const MINUTE = 60;
const HOUR = 3600;

/**
 * Round times before now, in seconds, as many as fit.
 *
 * @param {number} span
 * @param {number} width
 */
function ticks(span, width) {
  const least = span / Math.max(1, Math.min(4, width / LABEL_PX));
  const steps = [15, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE];
  const step = steps.find((it) => it >= least) ?? HOUR * Math.ceil(least / HOUR);
  return Array.from({ length: Math.floor(span / step) + 1 }, (_, index) => index * step);
}

/** @param {number} seconds */
function ago(seconds) {
  if (seconds === 0) return "now";
  if (seconds % HOUR === 0) return `${whole(seconds / HOUR)} h ago`;
  return seconds % MINUTE === 0 ? `${whole(seconds / MINUTE)} min ago` : `${whole(seconds)} s ago`;
}

/**
 * The unbroken stretches of points that pass a test, each as its first and last index.
 *
 * @param {Point[]} points
 * @param {(point: Point) => boolean} test
 */
function stretches(points, test) {
  /** @type {[number, number][]} */
  const found = [];
  points.forEach((point, index) => {
    if (!test(point)) return;
    const last = found.at(-1);
    if (last?.[1] === index - 1) last[1] = index;
    else found.push([index, index]);
  });
  return found;
}

export class Chart {
  #id;
  #isStacked;
  #canvas = svg("svg", { "aria-hidden": "true" });
  #cursor;

  /**
   * @param {string} id
   * @param {{ isStacked: boolean }} style stacked areas, or else stepped lines from 0 to 3
   */
  constructor(id, { isStacked }) {
    this.#id = id;
    this.#isStacked = isStacked;
    byId(id).append(this.#canvas);
    this.#cursor = new Cursor(byId(id), { hidesZeros: isStacked });
  }

  /**
   * @param {Point[]} points
   * @param {Series[]} series
   */
  draw(points, series) {
    const { width, height } = byId(this.#id).getBoundingClientRect();
    const [left, right, top, bottom] = [42, Math.max(42, width - 2), 8, height - 20];
    /** @type {(count: number) => (point: Point) => number} */
    const stacked = (count) => (point) => series.slice(0, count).reduce((total, { value }) => total + value(point), 0);
    const highest = axisTop(this.#isStacked ? Math.max(0, ...points.map(stacked(series.length))) : 3);
    const end = points.at(-1)?.seconds ?? 0;
    const span = Math.max(60, end - (points[0]?.seconds ?? 0));
    /** @type {(seconds: number) => number} */
    const x = (seconds) => right - ((end - seconds) / span) * (right - left);
    /** @type {(value: number) => number} */
    const y = (value) => bottom - (value / highest) * (bottom - top);

    const axes = [0, 1, 2, 3].flatMap((third) => {
      const value = (highest * third) / 3;
      return [
        svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, short(value)),
      ];
    });
    const times = ticks(span, right - left).map((before) => (
      svg("text", { x: x(end - before), y: height - 4, "text-anchor": before === 0 ? "end" : "middle", class: "time" }, ago(before))
    ));
    const shades = stretches(points, (point) => point.is_partial || !point.rates).map(([first, last]) => {
      const [from, to] = [points[first - 1] ?? points[first], points[last + 1] ?? points[last]].map((it) => x(it.seconds));
      return svg("rect", { x: from, width: to - from, y: top, height: bottom - top });
    });
    const runs = stretches(points, (point) => point.rates !== null).map(([first, last]) => points.slice(first, last + 1));
    const shapes = runs.flatMap((run) => series.map(({ name, colour, value }, index) => {
      /** @type {(level: Series["value"]) => string[]} */
      const trace = (level) => run.map((point) => `${x(point.seconds)},${y(level(point))}`);
      const steps = () => run.map((point) => `H${x(point.seconds)}V${y(value(point))}`).join("");
      const look = this.#isStacked
        ? { d: `M${[...trace(stacked(index + 1)), ...trace(stacked(index)).reverse()].join("L")}Z`, fill: colour }
        : { d: `M${trace(value)[0]}${steps()}`, fill: "none", stroke: colour, "stroke-width": 2 };
      return svg("path", { ...look, "data-series": name });
    }));
    this.#canvas.replaceChildren(...axes, ...times, ...shades, ...shapes);
    this.#cursor.follow({ points, series, x });

    const shading = shades.length > 0 ? [html("li", [html("i", [], "swatch"), "A primary gave no figures"])] : [];
    fill(`${this.#id}-legend`, ...series.map((one) => labelled(one, points.at(-1))), ...shading);
  }
}
