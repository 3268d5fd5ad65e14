// What a held lock depends on.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { DRIVERS } from "./support/clients.js";
import { eventually } from "./support/eventually.js";
import { setUp } from "./support/service.js";

describe("locks", { concurrency: 10 }, () => {
  for (const driver of DRIVERS) {
    test(`${driver}: BLPOP on the application's connection holds up no holder`, async (t) => {
      const { servers, open, untilWaiting } = await setUp(t, "single", driver);
      const { guard, connection, log } = await open();
      const lock = await guard.lock("lock:a", { length: 1500 });
      const client = connection as Partial<
        Record<"blpop" | "blPop", (...args: unknown[]) => unknown>
      >;
      const popping = (client.blpop ?? client.blPop)!.call(client, "jobs", 0);
      await untilWaiting();
      const renewedOften = async () => (await servers.sent("guard.verify")) >= 8;
      await eventually("its first term is over", renewedOften);
      await lock!.verify();
      await lock!.release();
      assert.deepEqual(log, []);
      await servers.call("RPUSH jobs last");
      await popping;
    });
  }

  test("renewal ends when nothing refers to the lock", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const { guard, log } = await open();
    setFlagsFromString("--expose-gc");
    const collect = runInNewContext("gc") as () => void;
    await guard.lock("lock:a", { length: 1000 }).then((lock) => assert.ok(lock));
    await eventually("it lapses", async () => {
      collect();
      return (await servers.call("EXISTS lock:a")) === 0;
    });
    assert.match(log.join(), /is gone/);
  });
});
