// What the shared scenarios cannot say of the local cache.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import type { Cache } from "redis-guard";
import { eventually } from "./support/eventually.js";
import type { Servers } from "./support/servers.js";
import { never, setUp } from "./support/service.js";

const warm = <T>(servers: Servers, cache: Cache<T>, id: number, row: T) =>
  eventually("the row is kept", async () => {
    const before = await servers.sent("guard.get");
    await cache.get(id, () => row);
    return (await servers.sent("guard.get")) === before;
  });

describe("the local cache", { concurrency: 4 }, () => {
  for (const driver of ["ioredis", "redis"] as const) {
    test(`${driver}: keeps 90% of reads off the database while Redis is down`, async (t) => {
      const { servers, open } = await setUp(t, "single", driver);
      const { guard } = await open({}, { localCache: 1000 });
      const orders = guard.cache("order:");
      // 92% of the reads are of the hottest 1% of 10,000 rows.
      let seed = 1;
      const below = (limit: number) => (seed = (seed * 48_271) % 2_147_483_647) % limit;
      const read = async (count: number) => {
        for (let n = 0; n < count; n++) {
          const id = below(100) < 92 ? below(100) : 100 + below(9900);
          assert.deepEqual(await orders.get(id, () => ({ id })), { id });
        }
      };
      await read(1000);
      await servers.kill();
      await eventually("the outage is seen", () => guard.isInOutage);
      const { loads } = orders.counts;
      await read(5000);
      const share = 1 - (orders.counts.loads - loads) / 5000;
      t.diagnostic(`kept off the database: ${share.toFixed(3)}`);
      assert.ok(share >= 0.9);
    });

    test(`${driver}: each caller has a row of its own, under a keyPrefix too`, async (t) => {
      const { servers, open } = await setUp(t, "single", driver);
      const { guard } = await open({ client: { keyPrefix: "shop:" } }, { localCache: 10 });
      const orders = guard.cache<{ lines: number[] }>("order:");
      const codec = { encode: (row: Buffer) => row, decode: (stored: Buffer) => stored };
      const images = guard.cache("image:", { codec });
      await warm(servers, orders, 1, { lines: [1] });
      await warm(servers, images, 1, Buffer.from([255, 1]));
      (await orders.get(1, never))!.lines.push(2);
      (await images.get(1, never))!.fill(0);
      assert.deepEqual(await orders.get(1, never), { lines: [1] });
      assert.deepEqual(await images.get(1, never), Buffer.from([255, 1]));
      await servers.call('SET shop:order:1 {"lines":[]}');
      await eventually("it is seen", async () => (await orders.get(1, never))!.lines.length === 0);
    });

    test(`${driver}: a key is followed to the node that its slot moves to`, async (t) => {
      const { servers, open } = await setUp(t, "cluster", driver);
      const orders = (await open({}, { localCache: 10 })).guard.cache<number>("order:");
      await warm(servers, orders, 1, 1);
      await servers.startMoving("order:1");
      for (const row of [2, 3]) {
        await orders.get(1, never);
        if (row === 2) await servers.finishMoving("order:1");
        else await warm(servers, orders, 1, 0);
        await servers.call(`SET order:1 ${row}`);
        await eventually("it is seen", async () => (await orders.get(1, never)) === row);
      }
    });

    test(`${driver}: without leave to subscribe, it says so and has no hits`, async (t) => {
      const { servers, open } = await setUp(t, "single", driver);
      await servers.call("ACL SETUSER default -subscribe");
      const { guard, log } = await open({}, { localCache: 10 });
      const orders = guard.cache("order:");
      for (let n = 0; n < 3; n++) await orders.get(1, () => 1);
      await servers.call("SET order:1 2");
      assert.equal(await orders.get(1, never), 2);
      assert.equal(guard.localEntries, 0);
      assert.match(log.join(), /tracking was refused.*NOPERM/);
    });
  }

  test("a silent server ends its hits", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const orders = (await open({}, { localCache: 10, timeout: 1000 })).guard.cache("order:");
    await warm(servers, orders, 1, "old");
    servers.first.signal("SIGSTOP");
    const status = async () => (await orders.read(1, () => "old")).status;
    // No timer can run in this loop, so the hits must end by themselves.
    while ((await status()) === "HIT");
    assert.equal(await status(), "STALE");
    servers.first.signal("SIGCONT");
  });
});
