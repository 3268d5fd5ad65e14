// The box that explains a key.

/** @import { Explanation } from "./data.js" */

import { byId, fill, flagged, html } from "./dom.js";
import { clock } from "./format.js";

const GIVE_UP_MS = 25000;

/** @param {string} advice */
function paragraph(advice) {
  const [words, ...commands] = advice.split("\n");
  return html("p", [words, ...commands.map((command) => html("code", [command]))]);
}

/** @param {Explanation} explanation */
function described({ headline, reason, rows, advice }) {
  const facts = [...rows, ["asked at", clock(Date.now())]];
  return [
    html("p", [html("b", [headline]), ` ${reason}`]),
    html("dl", facts.flatMap(([label, fact]) => [html("dt", [label]), html("dd", [fact])])),
    ...advice.map(paragraph),
  ];
}

/** @param {HTMLFormElement} form */
async function ask(form) {
  const typed = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  const query = new URLSearchParams(typed.filter(([, value]) => value !== ""));
  const response = await fetch(`explain?${query}`, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  if (!response.ok) throw new Error(await response.text() || response.statusText);
  return described(await response.json());
}

export function startExplaining() {
  const form = /** @type {HTMLFormElement} */ (byId("explain-form"));
  let latest = 0;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const turn = ++latest;
    fill("explanation", html("p", ["Asking…"], "note"));
    const outcome = await ask(form).catch((error) => [html("p", [flagged("critical", `No explanation: ${error.message}`)])]);
    // A slow answer must not replace that to a later question.
    if (turn === latest) fill("explanation", ...outcome);
  });
}
