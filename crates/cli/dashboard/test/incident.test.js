import assert from "node:assert/strict";
import test from "node:test";
import { Stage, eventually, range } from "./stage.js";
import { View } from "./view.js";

const SCREENS = { phone: { width: 390, height: 844 }, desktop: { width: 1280, height: 800 } };
const LONG = "sessions-of-the-checkout-service-in-the-second-region-by-customer-and-device:";

test("an incident in a cluster is readable on a phone and a desktop, light and dark", async (t) => {
  const stage = new Stage();
  t.after(() => stage.close());
  const prefixes = [...range(39, (index) => `p${index}:`), LONG, "zone:"];
  const [first, second, replica] = await stage.startCluster(Object.fromEntries(prefixes.map((prefix) => [prefix, {}])));
  // {3} is a slot of the first primary, and {0} one of the second.
  const [flooded, long] = ["zone:{3}:1", `${LONG}{3}:${"0123456789".repeat(12)}`];
  first.load(["orders", "--shards", "4"], range(100, (id) => id));
  await first.send(["GUARD.SETJITTER", flooded, "v"], ["GUARD.SETJITTER", long, "v"]);
  stage.repeat(() => first.send(...Array(9).fill(["GUARD.GET", flooded]), ["GUARD.GET", long]));
  const serve = await stage.startServe(second, "500ms");

  const views = [];
  for (const [screen, viewport] of Object.entries(SCREENS)) {
    for (const colorScheme of ["light", "dark"]) {
      const view = new View(await stage.newPage({ viewport, colorScheme, hasTouch: screen === "phone" }));
      await view.page.goto(serve.url);
      views.push(Object.assign(view, { name: `${screen}-${colorScheme}`, screen, colorScheme }));
    }
  }
  /** @type {(moment: string, check: (view: View) => Promise<void>) => Promise<unknown>} */
  const inEveryView = (moment, check) => Promise.all(views.map(async (view) => {
    await check(view);
    await view.assertReadable(`${moment}-${view.name}`);
  }));

  await t.test("all is well, and the busiest of 41 policies is first", () => inEveryView("calm", async (view) => {
    await view.answers("database", "Yes");
    await view.shows("#answering", "3 of 3 nodes");
    await view.shows("#policies tr:first-child", "zone:");
    await view.shows("#policies tr:nth-child(2)", LONG);
    await view.shows("#hot-keys", long);
    await view.shows("#policies-more", "Show all 42");
    const verdict = await view.page.locator("#readers-verdict").boundingBox();
    assert.ok(verdict.y + verdict.height < SCREENS[view.screen].height, "both answers are on the first screen");
    const colour = await view.page.evaluate("getComputedStyle(document.body).backgroundColor");
    assert.equal(Number(colour.match(/\d+/)) < 128 ? "dark" : "light", view.colorScheme);
  }));

  await t.test("the rest of a table is a press away, and a tap reads a chart", async () => {
    const [{ page, shows }] = views;
    await page.locator("#policies-more").tap();
    assert.equal(await page.locator("#policies tr").count(), 42);
    await page.locator("#policies-more").tap();
    await page.locator("#outcomes").tap({ position: { x: (await page.locator("#outcomes").boundingBox()).width - 4, y: 50 } });
    await shows("#outcomes .tooltip", /HIT [1-9]/);
    const moment = () => page.locator("#outcomes .tooltip li").first().textContent();
    const place = async () => (await page.locator("#outcomes .cursor").boundingBox()).x;
    const [tapped, from] = [await moment(), await place()];
    await eventually("the tapped point has moved on", async () => (await place()) < from - 10);
    assert.equal(await moment(), tapped);
  });

  await t.test("on a phone, the times of a long chart are whole and apart", async () => {
    const page = await stage.newPage({ viewport: { width: 320, height: 640 } });
    const data = await (await fetch(`${serve.url}data`)).json();
    for (const interval of [0.7, 1, 13, 100]) {
      const points = range(300, (index) => ({ ...data.points.at(-1), seconds: index * interval }));
      await page.route("**/data", (route) => route.fulfill({ json: { ...data, points } }));
      await page.goto(serve.url);
      await page.locator("#outcomes .time", { hasText: "ago" }).first().waitFor();
      const labels = await page.locator("#outcomes .time").evaluateAll((all) => all.map((it) => {
        const { left, right } = it.getBoundingClientRect();
        return { left, right, text: it.textContent };
      }));
      labels.slice(1).forEach(({ right, text }, index) => {
        assert.match(text, /^\d+ (s|min|h) ago$/);
        assert.ok(right < labels[index].left, `${text} overprints`);
      });
    }
    await page.close();
  });

  await t.test("a dead replica is listed as down", async () => {
    await replica.process.stop();
    await Promise.all(views.map(async ({ shows, answers }) => {
      await shows("#answering", "2 of 3 nodes");
      await shows("#nodes tr", new RegExp(`${replica.port}replicadown`));
      await answers("database", "At risk");
    }));
  });

  await t.test("a dead primary leaves the answers unknown, and the other goes on", async () => {
    await second.send(["SAVE"]);
    await second.process.stop();
    await inEveryView("down", async (view) => {
      await view.shows("#errors", `cannot connect to ${second.address}`);
      await view.answers("database", "Unknown");
      await view.answers("readers", "Unknown");
      await view.shows("#filters", "2 of 4 gating, 2 unknown");
      await view.shows("#totals-note", "lack a primary");
      await view.showsFigure("Reads a second", /^[1-9]/);
      await view.shows("#outcomes-legend", "A primary gave no figures");
    });
  });

  await t.test("both return, with a filter that has much wrong with it", async () => {
    await Promise.all([second.start(), replica.start()]);
    await eventually("it serves again", async () => /cluster_state:ok/.test(await second.send(["CLUSTER", "INFO"])));
    await first.send(["GUARD.BFSUSPEND", "orders:4:{3}"], ["GUARD.BFRESERVE", "orders:4:{3}", 0.01, 100]);
    await first.send(["GUARD.BFMARK", "orders:4:{2}", Date.now() - 60000, "TRUST", "5s"]);
    let id = 0;
    stage.repeat(() => first.send(["GUARD.GET", `zone:{3}:x${++id}`, "FILTER", "misspelt:{3}", id, "LEASE", "1h"]));
    await inEveryView("back", async (view) => {
      await view.shows("#answering", "3 of 3 nodes");
      await view.shows("#filters", "1 suspended, 2 inherited, 1 lapsed, building");
      await view.answers("database", "No");
      await view.shows("#database li", /filter that is missing.*"zone:".*Check the filter's name/);
      await view.shows("#database li", /inherited.*Rebuild it.*redis-guard trust.*--shards 4/);
      await view.answers("readers", "No sign of it");
      assert.match(await view.explain({ Key: long }), /is HIT/);
    });
  });

  await t.test("no page threw an error", () => {
    assert.deepEqual(views.flatMap((view) => view.problems), []);
  });
});
