import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { isDeepStrictEqual } from "node:util";
import { startFollower } from "./follower.js";
import { Stage, eventually, freePort, range } from "./stage.js";

const { panels, templating } = JSON.parse(readFileSync(new URL("../../../../deploy/grafana.json", import.meta.url), "utf8"));

/**
 * Resolves to a function that calls its API.
 *
 * @param {Stage} stage
 * @param {Record<string, string>} jobs the URL of each
 */
async function startPrometheus(stage, jobs) {
  const scrapes = Object.entries(jobs).map(([job_name, url]) => ({ job_name, static_configs: [{ targets: [new URL(url).host] }] }));
  writeFileSync(join(stage.dir, "prometheus.yml"), JSON.stringify({ global: { scrape_interval: "1s" }, scrape_configs: scrapes }));
  const address = `127.0.0.1:${await freePort()}`;
  await stage.start("prometheus", ["--config.file=prometheus.yml", "--storage.tsdb.path=data", `--web.listen-address=${address}`], /Server is ready/);
  return async (path, parameters) => {
    const { data, error } = await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
    assert.equal(error, undefined, JSON.stringify(parameters));
    return data;
  };
}

test("the Grafana dashboard's queries find the truth in Prometheus", async (t) => {
  const stage = new Stage();
  t.after(() => stage.close());
  const redis = await stage.startRedis({ "order:": { defence: { level: 2 } }, "price:": { breaker: { failures: 1, open: "1h" } } });
  redis.load(["orders", "--capacity", "100", "--error-rate", "1e-6"], range(80, (id) => id));
  const token = (await redis.send(["GUARD.GET", "price:1", "LEASE", "1h"])).split("\r\n")[4];
  await redis.send(
    ["GUARD.UNLOCK", "price:1", token, "BACKOFF", "1s"],
    ["GUARD.SETJITTER", "order:1", "paid"],
    ["GUARD.BFADD", "coupons", "1"],
    ["GUARD.BFMARK", "orders", Date.now() - 600000, "TRUST", "1h"],
  );
  const reads = [...Array(3).fill(["GUARD.GET", "order:1"]), ["GUARD.GET", "order:x", "FILTER", "orders", "x"]];
  const stopTraffic = stage.repeat(() => redis.send(["MULTI"], ...reads, ["EXEC"]));
  const follower = await startFollower(stage, redis.url);
  const serve = await stage.startServe(redis, "200ms");
  // A second job on the same server would double each sum that forgot to choose one.
  const api = await startPrometheus(stage, { shop: serve.url, other: serve.url, follow: follower.match });

  const variables = { job: "shop", policy: templating.list.find(({ name }) => name === "policy").allValue, __rate_interval: "1m" };
  const expanded = (expression, chosen) => expression.replace(/\$(\w+)/g, (_, name) => ({ ...variables, ...chosen })[name]);
  const query = async (expression, chosen) => (await api("query", { query: expanded(expression, chosen) })).result;
  /** What the panels of that title show, by legend. */
  const shown = async (title, chosen = {}) => {
    const figures = {};
    for (const { expr, legendFormat } of panels.filter((panel) => panel.title === title).flatMap((panel) => panel.targets)) {
      for (const { metric, value } of await query(expr, chosen)) {
        figures[legendFormat.replace(/{{(\w+)}}/g, (_, label) => metric[label]) || metric.filter] = Number(value[1]);
      }
    }
    return figures;
  };
  const verdict = async (title) => {
    const [value] = Object.values(await shown(title));
    return panels.find((panel) => panel.title === title).fieldConfig.defaults.mappings[0].options[value]?.text;
  };

  await t.test("every query has figures", async () => {
    for (const { expr } of panels.flatMap((panel) => panel.targets)) {
      await eventually(`${expr} has figures`, async () => {
        const series = await query(expr);
        return series.length > 0 && series.every(({ value }) => Number.isFinite(Number(value[1])));
      });
    }
  });

  await t.test("the variables list the jobs and the policies", async () => {
    await eventually("both jobs are scraped", async () => (await query("guard_up")).length === 2);
    const choices = {};
    for (const { name, query } of templating.list.filter(({ type }) => type === "query")) {
      const [, series, label] = query.match(/^label_values\((.*), (\w+)\)$/);
      choices[name] = await api(`label/${label}/values`, { "match[]": expanded(series) });
    }
    assert.deepEqual(choices, { job: ["other", "shop"], policy: ["order:", "price:"] });
  });

  await t.test("the figures are those of the server", async () => {
    const expected = {
      "Nodes down": { "Nodes down": 0 },
      "Open breakers": { "Open breakers": 1 },
      "Filters not gating": { "Filters not gating": 1 },
      "Filters that do not gate": { coupons: 1 },
      "Defence level": { "order:": 2, "price:": 0, "(other keys)": 0 },
      "The ten fullest filters": { orders: 0.8, coupons: 0.00001, users: 0.00001 },
    };
    for (const [title, figures] of Object.entries(expected)) {
      await eventually(`${title} shows ${JSON.stringify(figures)}`, async () => isDeepStrictEqual(await shown(title), figures));
    }
    await eventually("a quarter of the reads find no row", async () => (
      Math.abs((await shown("Share of reads for rows that do not exist"))["order:"] - 0.25) < 0.01
    ));
    const lags = await shown("Follower's lag");
    assert.ok(lags["oldest mark"] >= 600 && lags["follower users"] < 600, JSON.stringify(lags));
    assert.deepEqual(await shown("Defence level", { policy: "price:" }), { "price:": 0 });
  });

  await t.test("the two answers are the page's, and unknown once Redis is down", async () => {
    const answers = async () => `${await verdict("Is the database protected?")}; ${await verdict("Is anyone wrongly turned away?")}`;
    await eventually("the faults show", async () => await answers() === "At risk; Yes");
    await stopTraffic();
    await redis.process.stop();
    await eventually("the outage shows", async () => await answers() === "Unknown; Unknown" && (await shown("Nodes down"))["Nodes down"] === 1);
  });
});
