// Takes the manual's screenshot: a minute of a shop's reads, with a flood of unknown ids halfway.

import { setTimeout as sleep } from "node:timers/promises";
import { Stage, range } from "./stage.js";
import { View } from "./view.js";

const ORDERS = 50000;
const skewed = (count) => Math.floor(count ** Math.random());
const order = (id) => ["GUARD.GET", `order:${id}`, "FILTER", "orders", String(id)];

const stage = new Stage();
try {
  const redis = await stage.startRedis({
    "order:": { id_pattern: "\\d{1,9}", defence: { trigger_ratio: 0.5, min_reads_per_second: 100, step: "6s" } },
    "coupon:": { stale: "1h" },
  });
  redis.load(["orders", "--capacity", "80000"], range(ORDERS, (id) => id));
  redis.load(["users", "--shards", "16", "--capacity", "400000"], range(190000, (id) => id));
  await redis.send(...range(ORDERS / 2, (id) => ["GUARD.SETJITTER", `order:${id}`, "paid"]));
  const { url } = await stage.startServe(redis, "1s");

  const started = Date.now();
  stage.repeat(async () => {
    const seconds = (Date.now() - started) / 1000;
    const flood = Math.max(0, Math.min(1, (seconds - 28) / 4));
    // As a follower would.
    await redis.send(["GUARD.BFMARK", "orders", Date.now() - 30, "TRUST", "5s"]);
    const reads = [
      ...range(40 + 4 * Math.sin(seconds / 3), () => order(skewed(ORDERS))),
      ...range(12, () => ["GUARD.GET", `coupon:${skewed(40)}`]),
      ...range(70 * flood, () => order(ORDERS + Math.floor(Math.random() * 1e8))),
      ...range(12 * flood, () => order(-skewed(1e6))),
    ];
    const replies = (await redis.send(...reads)).split(/\*[45]\r\n/).slice(1);
    const leased = reads.filter((_, index) => !/\$-1\r\n:/.test(replies[index]));
    await redis.send(...leased.map(([, key, , , id]) => (
      Number(id) >= ORDERS ? ["GUARD.SETNULL", key] : ["GUARD.SETJITTER", key, "row", ...(id ? [] : ["1", "TAGS", "1", "coupons"])]
    )));
  });
  const page = await stage.newPage({ viewport: { width: 1280, height: 900 } });
  const view = new View(page);
  await page.goto(url);
  await sleep(58000);
  await view.explain({ Key: "order:73018", Filter: "orders" });
  await page.screenshot({ path: process.argv[2], fullPage: true });
} finally {
  await stage.close();
}
