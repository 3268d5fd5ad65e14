// Shows a chart's values at the moment under the pointer, or the one chosen with the keyboard.

/** @import { Plot, Point, Series } from "./data.js" */

import { html, update } from "./dom.js";
import { UNKNOWN, clock, rate } from "./format.js";

/** @type {Record<string, number | undefined>} */
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
const GAP_PX = 8;

/**
 * @param {Series} series
 * @param {Point | undefined} point
 */
export function labelled({ name, colour, value }, point) {
  const swatch = html("i", [], "swatch");
  swatch.style.background = colour;
  return html("li", [swatch, `${name} `, html("b", [point?.rates ? rate(value(point)) : UNKNOWN])]);
}

export class Cursor {
  #chart;
  #hidesZeros;
  #line = html("div", [], "cursor");
  #tooltip = html("ul", [], "tooltip");
  /** @type {Plot} */
  #plot = { points: [], series: [], x: () => 0 };
  /** @type {number | undefined} The pointer stays in place while time moves under it. */
  #pointerX;
  /** @type {number | undefined} The keyboard and a finger stay with their moment. */
  #chosenSeconds;

  /**
   * @param {HTMLElement} chart
   * @param {{ hidesZeros: boolean }} style
   */
  constructor(chart, { hidesZeros }) {
    this.#chart = chart;
    this.#hidesZeros = hidesZeros;
    // A live region must be there before its text is.
    const spoken = html("div", [this.#tooltip]);
    spoken.role = "status";
    chart.append(this.#line, spoken);

    /** @param {PointerEvent} event */
    const point = (event) => {
      this.#move(event.clientX - chart.getBoundingClientRect().left, undefined);
      if (event.pointerType === "touch") this.#step(0);
    };
    chart.addEventListener("pointermove", point);
    chart.addEventListener("pointerdown", point);
    chart.addEventListener("pointerleave", (event) => {
      // A finger leaves as soon as it is lifted, so its values stay until the focus goes.
      if (event.pointerType !== "touch") this.#move(undefined, this.#chosenSeconds);
    });
    chart.addEventListener("focus", () => {
      if (!this.#nearest()) this.#step(Infinity);
    });
    chart.addEventListener("blur", () => this.#move(undefined, undefined));
    chart.addEventListener("keydown", (event) => {
      const step = STEPS[event.key];
      if (event.key === "Escape") this.#move(undefined, undefined);
      if (step === undefined || event.altKey || event.metaKey || event.ctrlKey) return;
      event.preventDefault();
      this.#step(step);
    });
    this.#show();
  }

  /** @param {Plot} plot */
  follow(plot) {
    this.#plot = plot;
    this.#show();
  }

  /** @type {(pointerX: number | undefined, chosenSeconds: number | undefined) => void} */
  #move = (pointerX, chosenSeconds) => {
    this.#pointerX = pointerX;
    this.#chosenSeconds = chosenSeconds;
    this.#show();
  };

  /** @param {number} step */
  #step(step) {
    const { points } = this.#plot;
    const [from, last] = [this.#nearest(), points.length - 1];
    const index = (from ? points.indexOf(from) : last) + step;
    this.#move(undefined, points[Math.max(0, Math.min(last, index))]?.seconds);
  }

  #nearest() {
    const { points, x } = this.#plot;
    const wanted = this.#chosenSeconds === undefined ? this.#pointerX : x(this.#chosenSeconds);
    if (wanted === undefined || points.length === 0) return undefined;
    /** @type {(point: Point) => number} */
    const distance = (point) => Math.abs(x(point.seconds) - wanted);
    return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  }

  #show() {
    const point = this.#nearest();
    this.#line.hidden = !point;
    this.#tooltip.hidden = !point;
    if (!point) return;
    const { series, x } = this.#plot;
    const notable = series.filter(({ value }) => value(point) > 0);
    const shown = this.#hidesZeros && notable.length > 0 ? notable : series;
    const values = point.rates ? shown.map((one) => labelled(one, point)) : [html("li", ["No figures"])];
    const caveat = point.rates && point.is_partial ? [html("li", ["A primary is left out"])] : [];
    update(this.#tooltip, [html("li", [clock(point.unix_ms)]), ...values, ...caveat]);

    const at = x(point.seconds);
    const isOnLeft = at > this.#chart.clientWidth / 2;
    this.#line.style.left = `${at}px`;
    this.#tooltip.style.left = isOnLeft ? "" : `${at + GAP_PX}px`;
    this.#tooltip.style.right = isOnLeft ? `${this.#chart.clientWidth - at + GAP_PX}px` : "";
  }
}
