// Servers that go silent, move their slots or fail over.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { DRIVERS, IS_FULL_RUN } from "./support/clients.js";
import { eventually } from "./support/eventually.js";
import { HOST, type Server } from "./support/servers.js";
import { never, setUp } from "./support/service.js";

const idOf = async (server: Server) => String(await server.call("CLUSTER MYID"));
const IDS = Array.from({ length: 20 }, (_, id) => id);
const rowsOf = (ids: number[]) => ids.map((id) => [id, id] as const);

describe("faults", { concurrency: 10 }, () => {
  for (const driver of IS_FULL_RUN ? DRIVERS : DRIVERS.slice(0, 2)) {
    test(`${driver}: a silent server is an outage, and its late grants go back`, async (t) => {
      const { servers, open } = await setUp(t, "single", driver);
      const { guard, log } = await open({}, { timeout: 500 });
      const orders = guard.cache("order:", { lease: 3_600_000 });
      servers.first.signal("SIGSTOP");
      log.length = 0;
      const locking = assert.rejects(guard.lock("lock:a", { length: 3_600_000 }), {
        name: "UnavailableError",
      });
      assert.equal(await orders.get(1, () => "row"), "row");
      await locking;
      assert.equal(guard.isInOutage, true);
      assert.equal(await orders.get(2, () => "row"), "row");
      servers.first.signal("SIGCONT");
      await eventually("the outage ends", () => !guard.isInOutage);
      assert.deepEqual(log.slice(0, 2), [
        "an outage of Redis has begun: no reply in 500 ms",
        "the outage of Redis has ended",
      ]);
      await eventually("the lease and the lock are free", async () => {
        assert.equal(await servers.sent("guard.lock"), 1);
        assert.match(String(await servers.call("GUARD.GET_RO order:1")), /^MISS/);
        assert.equal(await servers.call("EXISTS lock:a"), 0);
      });
      assert.equal(await servers.sent("guard.get"), 1);
    });

    test(`${driver}: nothing waits in the offline queue`, async (t) => {
      const { servers, open } = await setUp(t, "single", driver);
      const { guard } = await open();
      await servers.kill();
      await eventually("the outage begins", () => guard.isInOutage);
      assert.deepEqual(await guard.cache("order:").getMany(IDS, rowsOf), IDS);
      await servers.restart();
      await eventually("the outage ends", () => !guard.isInOutage);
      assert.equal(await servers.sent("guard.get"), 0);
    });

    for (const topology of ["single", "sentinel", "cluster"] as const) {
      test(`${driver}, ${topology}: a throttle or a release that is cut off is unavailable`, async (t) => {
        const { servers, open } = await setUp(t, topology, driver);
        const { guard } = await open();
        const throttle = (cost: number) =>
          guard.throttle("rate:a", { limit: 5, window: 3_600_000, cost });
        const cutOff = async (command: string, call: () => Promise<unknown>) => {
          await servers.each("CLIENT PAUSE 60000 WRITE");
          const failing = assert.rejects(call(), { name: "UnavailableError" });
          await eventually("it has reached the server", async () =>
            new RegExp(`flags=b.* cmd=guard.${command}`, "i").test(
              String(await servers.each("CLIENT LIST")),
            ),
          );
          // As if the release had run: a repeat would find the lock lost.
          for (const line of ["CLIENT KILL TYPE normal", "CLIENT UNPAUSE", "FLUSHALL"])
            await servers.each(line);
          await failing;
          await eventually("the client is back", () => guard.check());
        };
        const lock = await guard.lock("lock:a", { length: 3_600_000 });
        await cutOff("unlock", () => lock!.release());
        await eventually("a throttle is answered", () => throttle(0));
        await servers.each("CONFIG RESETSTAT");
        await cutOff("throttle", () => throttle(1));
        await eventually("a throttle is answered", () => throttle(0));
        assert.equal(await servers.sent("guard.throttle"), 1);
      });
    }

    test(`${driver}: reads and writes go on while a slot moves, and after`, async (t) => {
      const { servers, open } = await setUp(t, "cluster", driver);
      const { guard } = await open();
      const orders = guard.cache("order:", { filter: "orders", shards: 1 });
      await orders.rebuildFilter(() => IDS, { capacity: 1000, errorRate: 1e-9 });
      await orders.getMany([1, 2], rowsOf);
      // The slot of the hash tag {0}.
      const slot = 13_907;
      const [to, from] = servers.primaries as [Server, Server];
      await to.call(`CLUSTER SETSLOT ${slot} IMPORTING ${await idOf(from)}`);
      await from.call(`CLUSTER SETSLOT ${slot} MIGRATING ${await idOf(to)}`);
      let next = 3;
      const moveAndCheck = async (key: string) => {
        await from.call(`MIGRATE ${HOST} ${to.port} ${key} 0 60000`);
        if (key.startsWith("orders:")) {
          // A filter that has moved is inherited, and lets reads through.
          assert.equal((await orders.read(998, () => null)).status, "NULL");
          await to.call("ASKING");
          await to.call(`GUARD.BFTRUST ${key}`);
        }
        await check();
      };
      const check = async () => {
        const id = next++;
        await orders.created(100 + id);
        const outcomes = await orders.readMany([1, 2, id, 100 + id, 999], rowsOf);
        assert.deepEqual(
          outcomes.map((it) => it.status),
          ["HIT", "HIT", "LOADED", "LOADED", "ABSENT"],
        );
        assert.equal(await orders.get(id, never), id);
        const { remaining } = await guard.throttle("rate:{0}", { limit: 100, window: 3_600_000 });
        assert.equal(remaining, 102 - id);
      };
      for (const key of ["order:{0}:1", "orders:1:{0}", "order:{0}:2"]) await moveAndCheck(key);
      for (const server of [to, from])
        await server.call(`CLUSTER SETSLOT ${slot} NODE ${await idOf(to)}`);
      await check();
      await eventually("the client learns the slot's new owner", async () => {
        await from.call("CONFIG RESETSTAT");
        await orders.get(1, never);
        return (await from.info("errorstat_moved")) === undefined;
      });
    });

    test(`${driver}: a tag reaches a primary without slots, and a dead primary's replica takes over`, async (t) => {
      const { servers, open } = await setUp(t, "cluster", driver);
      const { guard } = await open();
      const orders = guard.cache("order:");
      const empty = await servers.addNode();
      await guard.invalidateTag("all");
      assert.match(String(await empty.info("cmdstat_guard.invalidatetag")), /^calls=1,/);

      const replica = await servers.addNode(servers.first);
      await orders.getMany(IDS, rowsOf);
      await servers.first.kill();
      assert.deepEqual(await orders.getMany(IDS, rowsOf), IDS);
      assert.equal(guard.isInOutage, false);
      await assert.rejects(orders.invalidateMany(IDS), { name: "UnavailableError" });
      await replica.call("CLUSTER FAILOVER TAKEOVER");
      await eventually("the writes are made", () => guard.pendingWrites === 0);
      assert.deepEqual(
        (await orders.readMany(IDS, rowsOf)).map((it) => it.status),
        IDS.map(() => "LOADED"),
      );
      assert.deepEqual(await orders.getMany(IDS, never), IDS);
    });

    test(`${driver}: writes leave a deposed primary that is never demoted`, async (t) => {
      const { servers, open } = await setUp(t, "sentinel", driver);
      const { guard } = await open();
      const orders = guard.cache("order:");
      const old = servers.first;
      await old.call("ACL SETUSER default -slaveof -replicaof -client|kill");
      await servers.failover();
      await servers.call("SET order:1 old");
      await eventually("an invalidation reaches the new primary", async () => {
        await orders.invalidate(1);
        assert.equal(await servers.call("EXISTS order:1"), 0);
      });
      assert.equal(await old.info("role"), "master");
    });
  }
});
