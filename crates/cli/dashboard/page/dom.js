// Building and updating elements. Names come from users, so they reach the page only as text nodes.

/** @import { Content, Severity } from "./data.js" */

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @param {string} tag
 * @param {Content[]} children
 */
export function html(tag, children = [], className = "") {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number | undefined>} attributes
 */
export function svg(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** @type {(severity: Severity | false, ...children: Content[]) => HTMLElement} */
export const flagged = (severity, ...children) => html("span", children, severity ? `flag ${severity}` : "");

/**
 * Replaces only what has changed, so that a selection in the rest survives and is not read out again.
 *
 * @param {Node} parent
 * @param {Content[]} children
 */
export function update(parent, children) {
  const old = [...parent.childNodes];
  for (const extra of old.slice(children.length)) extra.remove();
  children.forEach((child, index) => {
    const [was, now] = [old[index], typeof child === "string" ? new Text(child) : child];
    if (!was) parent.appendChild(now);
    else if (!was.cloneNode().isEqualNode(now.cloneNode())) was.replaceWith(now);
    else update(was, [...now.childNodes]);
  });
}

/** @type {(id: string, ...children: Content[]) => void} */
export const fill = (id, ...children) => update(byId(id), children);
