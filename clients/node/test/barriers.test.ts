// What the shared scenarios leave out: a client's key prefix, redirections, aborts and the log.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { PATIENCE } from "./support/eventually.js";
import type { Servers } from "./support/servers.js";
import { never, setUp } from "./support/service.js";

const CONSISTENT = { maxStaleness: 0 };
const PATIENT = { confirmWait: PATIENCE };
const ROUND = "GUARD.FEEDMARK f 1 2 ROUND 999999999";

/** Plays a follower that is up to date. */
async function follow(servers: Servers, prefix: string): Promise<void> {
  const declaration = JSON.stringify({ name: "f", caches: [{ prefixes: [prefix] }] });
  await servers.each(`GUARD.FEEDOPEN ${declaration} SESSION 1`);
  await servers.each(`GUARD.FEEDMARK f 1 2 MARK ${Date.now()} 1h`);
}

describe("barriers", { concurrency: true }, () => {
  for (const driver of ["ioredis", "redis"] as const) {
    test(`${driver}: a barrier has the key prefix once`, async (t) => {
      const { servers, open, untilWaiting } = await setUp(t, "single", driver);
      await follow(servers, "shop:order:");
      const { guard } = await open({ client: { keyPrefix: "shop:" } }, PATIENT);
      const orders = guard.cache("order:");
      await orders.get(1, () => null);
      for (const options of [{}, CONSISTENT]) {
        const read = orders.get(1, never, options);
        await untilWaiting();
        await servers.each(ROUND);
        assert.equal(await read, null);
      }
    });
  }

  test("a barrier follows its slot", async (t) => {
    const { servers, open, untilWaiting } = await setUp(t, "cluster", "ioredis");
    await follow(servers, "order:");
    const orders = (await open({}, PATIENT)).guard.cache("order:");
    await orders.get(1, () => "row");
    for (const step of ["startMoving", "finishMoving"] as const) {
      await servers[step]("order:");
      const read = orders.get(1, never, CONSISTENT);
      await untilWaiting();
      await servers.each(ROUND);
      assert.equal(await read, "row");
    }
  });

  test("an aborted read leaves its barrier to the others", async (t) => {
    const { servers, open, untilWaiting } = await setUp(t, "single", "ioredis");
    await follow(servers, "order:");
    const orders = (await open({}, { ...PATIENT, waitingConnections: 0 })).guard.cache("order:");
    await orders.get(2, () => "row");
    const abort = new AbortController();
    const first = orders.get(1, never, { ...CONSISTENT, signal: abort.signal });
    const second = orders.get(2, never, CONSISTENT);
    await untilWaiting();
    abort.abort();
    await assert.rejects(first);
    await servers.each(ROUND);
    assert.equal(await second, "row");
  });

  test("a barrier that cannot pass is logged once", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    await follow(servers, "order:");
    const { guard, log } = await open();
    const readTwice = async (prefix: string) => {
      const cache = guard.cache(prefix, CONSISTENT);
      for (const row of ["old", "new"]) assert.equal(await cache.get(1, () => row), row);
    };
    await readTwice("item:");
    await servers.each("ACL SETUSER default -guard.await");
    await readTwice("order:");
    assert.match(log.join("\n"), /^.*no follower.*\n.*NOPERM.*$/);
  });
});
