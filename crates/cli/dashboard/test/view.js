// The dashboard in a browser, as a person would read it.

import assert from "node:assert/strict";
import { join } from "node:path";

/** WCAG's level AA for small text. */
const LEAST_CONTRAST = 4.5;

/** Runs in the page. Lists the text that is out of the window, out of its box, or too faint. */
function unreadable(leastContrast) {
  const { document, getComputedStyle, NodeFilter } = globalThis;
  const luminance = (colour) => {
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = colour.match(/[\d.]+/g).map((part) => linear(part / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const { scrollWidth, clientWidth } = document.documentElement;
  const faults = scrollWidth > clientWidth ? ["the page scrolls sideways"] : [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const [text, element, range] = [texts.currentNode.data.trim(), texts.currentNode.parentElement, document.createRange()];
    if (!text || !element.checkVisibility()) continue;
    range.selectNode(texts.currentNode);
    const [own, box] = [range, element.closest("td, dd, section, body")].map((it) => it.getBoundingClientRect());
    if (own.left < box.left - 1 || own.right > Math.min(box.right, clientWidth) + 1) faults.push(`cut off: ${text}`);
    const shades = [getComputedStyle(element).color, behind(element)].map(luminance);
    if (Math.max(...shades) / Math.min(...shades) < leastContrast) faults.push(`too faint: ${text}`);
  }
  return faults;
}

export class View {
  /** @type {string[]} What the page threw or logged. */
  problems = [];

  /** @param {import("playwright-core").Page} page */
  constructor(page) {
    this.page = page;
    page.on("pageerror", (error) => this.problems.push(error.message));
    page.on("console", (message) => this.problems.push(message.text()));
  }

  /** @type {(selector: string, hasText: string | RegExp) => Promise<void>} */
  shows = (selector, hasText) => this.page.locator(selector, { hasText }).first().waitFor();

  /** @type {(selector: string) => Promise<string>} */
  text = (selector) => this.page.locator(selector).innerText();

  /** @type {(table: string, hasText: string) => Promise<string[]>} */
  cells = (table, hasText) => this.page.locator(`${table} tr`, { hasText }).locator("td").allTextContents();

  /** @type {(name: string, value: RegExp) => Promise<void>} */
  showsFigure = (name, value) => this.shows(`.figures dt:text-is("${name}") + dd`, value);

  /** @type {(question: "database" | "readers", verdict: string) => Promise<void>} */
  answers = (question, verdict) => this.shows(`#${question}-verdict`, new RegExp(`^${verdict}$`));

  /** @param {Record<string, string>} fields */
  async explain(fields) {
    for (const name of ["Key", "Filter", "Id", "Shards", "Caller"]) {
      await this.page.getByLabel(name, { exact: true }).fill(fields[name] ?? "");
    }
    await this.page.keyboard.press("Enter");
    await this.shows("#explanation", /asked at|No explanation/);
    return this.text("#explanation");
  }

  /**
   * With SCREENSHOTS set to a directory, it leaves a picture there too.
   *
   * @param {string} name
   */
  async assertReadable(name) {
    const { SCREENSHOTS } = process.env;
    if (SCREENSHOTS) await this.page.screenshot({ path: join(SCREENSHOTS, `${name}.png`), fullPage: true });
    assert.deepEqual(await this.page.evaluate(unreadable, LEAST_CONTRAST), [], name);
    assert.doesNotMatch(await this.text("body"), /NaN|undefined|Infinity|\[object/);
  }
}
