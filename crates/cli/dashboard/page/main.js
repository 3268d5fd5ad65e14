// Fetches the figures again and again, and says so as soon as they are no longer live.

/** @import { Data } from "./data.js" */

import { Chart } from "./chart.js";
import { startExplaining } from "./explain.js";
import { clock } from "./format.js";
import { showNotLive, showOverview } from "./overview.js";
import { LOADS, OUTCOMES, levels } from "./series.js";
import { showTables } from "./tables.js";

const REFRESH_MS = 500;
const LATE_MS = 2000;
const GIVE_UP_MS = 10000;

const outcomeChart = new Chart("outcomes", { isStacked: true });
const loadChart = new Chart("loads", { isStacked: true });
const levelChart = new Chart("levels", { isStacked: false });

/** @type {Data | undefined} */
let shown;
let shownAt = 0;

function drawCharts() {
  const points = shown?.points ?? [];
  outcomeChart.draw(points, OUTCOMES);
  loadChart.draw(points, LOADS);
  levelChart.draw(points, levels(points));
}

/** @param {string} why */
function markStale(why) {
  const last = shown?.points.at(-1);
  document.body.classList.add("stale");
  showNotLive(`Not live${last ? ` since ${clock(last.unix_ms)}` : ""}: ${why}`);
}

/** @param {Data} data */
function show(data) {
  if (!shown || data.points.at(-1)?.seconds !== shown.points.at(-1)?.seconds) {
    shown = data;
    shownAt = performance.now();
    drawCharts();
    showTables(data.now);
  } else if (performance.now() - shownAt > data.interval_ms + LATE_MS) {
    markStale("redis-guard serve has stopped polling.");
    return;
  }
  document.body.classList.remove("stale");
  showOverview(data.now);
}

/** @returns {Promise<Data>} */
async function fetchData() {
  const response = await fetch("data", { signal: AbortSignal.timeout(GIVE_UP_MS) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function refresh() {
  const late = setTimeout(() => markStale("redis-guard serve does not answer."), LATE_MS);
  try {
    show(await fetchData());
  } catch (error) {
    markStale(`no data from redis-guard serve. ${error instanceof Error ? error.message : error}`);
  }
  clearTimeout(late);
  setTimeout(refresh, REFRESH_MS);
}

addEventListener("resize", drawCharts);
startExplaining();
refresh();
