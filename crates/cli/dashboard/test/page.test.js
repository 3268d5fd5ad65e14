import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";
import { Stage, eventually, range } from "./stage.js";
import { View } from "./view.js";

const MARKUP = `<img src=x onerror="document.title='run'"></script>`;

test("the dashboard follows a server's life", async (t) => {
  const stage = new Stage();
  t.after(() => stage.close());
  const redis = await stage.startRedis({
    "order:": { defence: { level: 2 } },
    "price:": { breaker: { failures: 1, open: "1h" } },
    [MARKUP]: { defence: { level: 1 } },
  });
  const serve = await stage.startServe(redis, "400ms");
  const view = new View(await stage.newPage({ viewport: { width: 1280, height: 900 } }));
  const { page, shows, showsFigure, answers, cells } = view;
  const origins = new Set();
  page.on("request", (request) => origins.add(`${new URL(request.url()).origin}/`));
  await page.goto(serve.url);

  const box = (chart, series) => page.locator(`#${chart} svg`).evaluate((svg, name) => {
    const { y, height } = [...svg.children].findLast((path) => path.dataset.series === name)?.getBBox() ?? {};
    return { y, height };
  }, series);

  await t.test("an idle server says so", async () => {
    await answers("database", "No reads");
    await shows("#hot-keys", "No reads");
    await shows("#filters", "None found");
    await shows("#tags-note", "Not in use");
    await view.assertReadable("idle");
  });

  const ids = range(80, (id) => id);
  redis.load(["orders", "--capacity", "100", "--error-rate", "1e-6"], ids);
  await redis.send(["SET", "order:1", "s3cret"], ["SET", "old:1", "v"], ["SET", "old:2", "v"], ["SET", MARKUP, "v"]);
  let fresh = 0;
  const stopTraffic = stage.repeat(() => redis.send(
    ["MULTI"],
    ...Array(3).fill(["GUARD.GET", "order:1"]),
    ["GUARD.GET", "order:x", "FILTER", "orders", "x"],
    ["GUARD.GET", MARKUP],
    ["GUARD.GET", "old:1"],
    ["GUARD.GET", "old:2"],
    ["GUARD.GET", `new:${fresh++}`, "LEASE", "1h"],
    ["EXEC"],
  ));

  await t.test("traffic appears without a reload", async () => {
    await eventually("the policy's shares show", async () => {
      const [, , served, noRow, , , level] = await cells("#policies", "order:");
      return [served, noRow, level].join() === "75%,25%,2";
    });
    await answers("database", "Yes");
    await answers("readers", "No sign of it");
    await shows("#hot-keys tr:first-child", "order:1");
    await eventually("the charts show it", async () => {
      const [hit, absent, loads] = [await box("outcomes", "HIT"), await box("outcomes", "ABSENT"), await box("loads", "Loads")];
      return hit.height > 0 && absent.y < hit.y && loads.height > 0;
    });
    await eventually("the levels show", async () => (await box("levels", "order:")).y < (await box("levels", MARKUP)).y);
  });

  await t.test("each chart shows its values under the pointer, and at the keyboard's focus", async () => {
    const figures = { outcomes: /HIT [1-9].*ABSENT [1-9]/, loads: /Loads [1-9]/, levels: /order: 2/ };
    for (const [id, latest] of Object.entries(figures)) {
      const [chart, tooltip] = [page.locator(`#${id}`), `#${id} .tooltip`];
      // The server was idle at first.
      const first = id === "levels" ? /order: 2|No figures/ : /(HIT|Loads) 0|No figures/;
      await chart.hover({ position: { x: (await chart.boundingBox()).width - 2, y: 50 } });
      await shows(tooltip, latest);
      await chart.hover({ position: { x: 1, y: 50 } });
      await shows(tooltip, first);
      await page.mouse.move(0, 0);
      await page.locator(tooltip).waitFor({ state: "hidden" });

      await chart.focus();
      await eventually("the focus shows the latest", async () => {
        await page.keyboard.press("End");
        return latest.test(await page.locator(tooltip).textContent());
      });
      await page.keyboard.press("Home");
      await shows(tooltip, first);
      await chart.blur();
      await page.locator(tooltip).waitFor({ state: "hidden" });
    }
    await page.getByRole("link", { name: "Prometheus metrics" }).focus();
    await page.keyboard.press("Tab");
    await shows("#outcomes .tooltip", /\d\d:\d\d:\d\d/);
    await page.keyboard.press("Escape");
  });

  await t.test("a table with selected text holds still, and says so", async () => {
    await page.locator("#policies td").first().selectText();
    await shows("#policies-paused", "Paused");
    const held = await view.text("#policies");
    await redis.send(["GUARD.BFADD", `${MARKUP}s`, "1"]);
    await shows("#filters", MARKUP);
    assert.equal(await view.text("#policies"), held);
    await page.locator("h1").click();
    await page.locator("#policies-paused").waitFor({ state: "hidden" });
  });

  await t.test("filters show their state and what to do, with shards as one row", async () => {
    redis.load(["users", "--shards", "4"], ids);
    await redis.send(["GUARD.BFSUSPEND", "users:4:{1}"]);
    await shows("#filters", "3 of 4 gating, 1 suspended");
    assert.deepEqual((await cells("#filters", "users")).slice(0, 3), ["users:4:{*}", "3 of 4 gating, 1 suspended", "80"]);
    assert.equal((await cells("#filters", "orders"))[1], "gating, over 70% full");
    await answers("database", "At risk");
    await shows("#database li", /is suspended.*"users:4:\{\*\}".*Rebuild it with redis-guard load/);
  });

  await t.test("the follower's lag, tags and an open breaker show", async () => {
    await redis.send(["GUARD.BFMARK", "orders", Date.now() - 600000, "TRUST", "1h"]);
    await showsFigure("Follower's lag", /^1\d min$/);
    await redis.send(["GUARD.SETJITTER", "list", "v", "TAGS", "1", "user:1"]);
    await showsFigure("Tagged values", /^1$/);

    await showsFigure("Open breakers", /^0$/);
    const token = (await redis.send(["GUARD.GET", "price:1", "LEASE", "1h"])).split("\r\n")[4];
    await redis.send(["GUARD.UNLOCK", "price:1", token, "BACKOFF", "1s"]);
    await showsFigure("Open breakers", /^1$/);
    await answers("readers", "Yes");
    await shows("#readers li", /breaker is open.*"price:"/);
    assert.equal((await cells("#policies", "price:")).at(-1), "open");
  });

  await t.test("a feed shows with its prefixes, its state and its failures", async () => {
    assert.equal(await page.locator("#feeds-section").isVisible(), false);
    await redis.send(["GUARD.FEEDOPEN", JSON.stringify({ name: MARKUP, caches: [{ prefixes: ["fed:", "v1:fed:"] }] }), "SESSION", 1]);
    const stopBarriers = stage.repeat(() => redis.send(["GUARD.AWAIT", "fed:", "1s"]));
    await shows("#feeds td:last-child", /[1-9]/);
    await stopBarriers();
    assert.deepEqual((await cells("#feeds", "fed:")).slice(0, 3), [MARKUP, "fed:, v1:fed:", "lapsed"]);
    await redis.send(["GUARD.FEEDMARK", MARKUP, 1, 2, "MARK", Date.now() - 1000, "1h"]);
    await shows("#feeds", "current");
    await view.assertReadable("feeds");
  });

  await t.test("a key is explained, without its value", async () => {
    assert.match(await view.explain({ Key: "order:1" }), /^order:1 is HIT/);
    assert.doesNotMatch(await page.content(), /s3cret/);
    assert.match(await view.explain({ Key: "order:99", Filter: "orders" }), /is ABSENT.*lacks the id "99".*redis-guard invalidate/s);
    assert.ok((await page.locator("#filter-names option").allTextContents()).includes("users:4:{*}"));
    assert.match(await view.explain({ Key: "user:7", Filter: "users:4:{*}" }), /^user:\{\d\}:7 is MISS/);
  });

  await t.test("names stay text", async () => {
    await view.explain({ Key: MARKUP, Filter: MARKUP });
    for (const part of ["#hot-keys", "#filters", "#policies", "#levels-legend", "#database", "#explanation"]) await shows(part, MARKUP);
    assert.equal(await page.locator("img").count(), 0);
    assert.equal(await page.title(), "redis-guard");
  });

  await t.test("it needs no other site, and logs no error", () => {
    assert.deepEqual([...origins], [serve.url]);
    assert.deepEqual(view.problems, []);
  });

  await t.test("promtool accepts the metrics", async () => {
    const input = await (await fetch(`${serve.url}metrics`)).text();
    assert.match(input, /^guard_filter_fill_ratio.*onerror/m);
    execFileSync("promtool", ["check", "metrics"], { input });
  });

  await t.test("a serve that hangs is not shown as live", async () => {
    serve.signal("SIGSTOP");
    await shows("#errors", "Not live");
    await answers("readers", "Unknown");
    serve.signal("SIGCONT");
    await answers("readers", "Yes");
  });

  await t.test("an outage of Redis, then of serve, is not shown as calm", async () => {
    await stopTraffic();
    await redis.process.stop();
    await shows("#errors", "cannot connect");
    await answers("database", "Unknown");
    assert.deepEqual(new Set(await page.locator("#totals dd").allTextContents()), new Set(["–"]));
    assert.deepEqual((await cells("#filters", "orders")).slice(1, 3), ["unknown", "–"]);
    assert.match(await view.explain({ Key: "order:1" }), /No explanation: cannot connect/);
    await view.assertReadable("outage");
    await serve.stop();
    await shows("#errors", "Not live");
  });
});
