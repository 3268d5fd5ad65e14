import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";
import { Stage, eventually } from "./stage.js";

const MARKUP = `<img src=x onerror="document.title='run'"></script>`;

test("the dashboard follows a server's life", async (t) => {
  const stage = new Stage();
  t.after(() => stage.close());
  await stage.startRedis({ "order:": { defence: { level: 2 } }, [MARKUP]: { defence: { level: 1 } } });
  const url = await stage.startServe("200ms");
  const page = await stage.newPage({ width: 1200, height: 900 });
  const [problems, requests] = [[], new Set()];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => requests.add(request.url()));
  await page.goto(url);

  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const cells = (selector, hasText) => page.locator(`${selector} tr`, { hasText }).locator("td").allTextContents();
  const box = (chart, series) => page.locator(`#${chart}-chart`).evaluate((svg, name) => {
    const { y, height } = [...svg.children].findLast((path) => path.dataset.series === name).getBBox();
    return { y, height };
  }, series);

  await t.test("an idle server says so", async () => {
    await shows("#hot-keys", "No reads");
    await shows("#filters", "None found");
    assert.doesNotMatch(await page.locator("main").innerText(), /NaN|undefined|Infinity/);
  });

  const ids = Array.from({ length: 80 }, (_, id) => id);
  stage.load(["orders", "--capacity", "100", "--error-rate", "1e-6"], ids);
  stage.load(["users", "--shards", "4"], ids);
  await stage.send(["GUARD.SETJITTER", "order:1", "paid"], ["GUARD.BFADD", `${MARKUP}s`, "1"], ["GUARD.BFSUSPEND", "users:4:{1}"]);
  let fresh = 0;
  const stopTraffic = stage.repeat(() => stage.send(
    ...Array(3).fill(["GUARD.GET", "order:1"]),
    ["GUARD.GET", "order:x", "FILTER", "orders", "x"],
    ["GUARD.GET", MARKUP],
    ["GUARD.GET", `new:${fresh++}`],
  ));

  await t.test("traffic appears without a reload", async () => {
    await eventually("the policy's shares show", async () => {
      const [, level, , served, noRow] = await cells("#policies", "order:");
      return [level, served, noRow].join() === "2,75%,25%";
    });
    await shows("#hot-keys tr:first-child", "order:1");
    await eventually("the charts show it", async () => (
      (await box("outcomes", "HIT")).height > 0 && (await box("loads", "Leases granted")).height > 0
    ));
    assert.ok((await box("outcomes", "ABSENT")).y < (await box("outcomes", "HIT")).y);
    assert.ok((await box("levels", "order:")).y < (await box("levels", MARKUP)).y);
  });

  await t.test("filters show their state, with shards as one row", async () => {
    await shows("#filters", "3 of 4 gating");
    assert.deepEqual((await cells("#filters", "users")).slice(0, 3), ["users:4:{*}", "3 of 4 gating", "80"]);
    assert.deepEqual(await page.locator("#filters tr", { hasText: "orders" }).locator(".trouble").allTextContents(), ["80%"]);
  });

  await t.test("names stay text", async () => {
    for (const part of ["#hot-keys", "#filters", "#policies", "#levels-legend"]) await shows(part, MARKUP);
    assert.equal(await page.locator("img").count(), 0);
    assert.equal(await page.title(), "redis-guard");
  });

  await t.test("it fits a phone", async () => {
    await page.setViewportSize({ width: 380, height: 800 });
    assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), 380);
  });

  await t.test("it needs nothing but its data, and logs no error", () => {
    assert.deepEqual([...requests], [url, `${url}data`]);
    assert.deepEqual(problems, []);
  });

  await t.test("promtool accepts the metrics", async () => {
    const input = await (await fetch(`${url}metrics`)).text();
    assert.match(input, /^guard_filter_fill_ratio.*onerror/m);
    execFileSync("promtool", ["check", "metrics"], { input });
  });

  await t.test("an outage of Redis, then of serve, is not shown as calm", async () => {
    await stopTraffic();
    await stage.redis.stop();
    await shows("#errors", "cannot connect");
    assert.deepEqual(new Set(await page.locator("#totals dd").allTextContents()), new Set(["–"]));
    await stage.serve.stop();
    await shows("#errors", "Not live");
  });
});
