// An application may read from replicas. A guard must not: one that lags lacks new rows' ids.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Redis } from "ioredis";
import { Guard } from "redis-guard";
import type { DriverName } from "./support/clients.js";
import { eventually } from "./support/eventually.js";
import { HOST, SERVICE, type Topology } from "./support/servers.js";
import { setUp } from "./support/service.js";

const CASES: [DriverName, Topology, object][] = [
  ["ioredis", "cluster", { scaleReads: "slave" }],
  ["ioredis", "cluster", { scaleReads: "all" }],
  ["redis", "cluster", { useReplicas: true }],
  ["redis", "sentinel", { replicaPoolSize: 1 }],
];

describe("replicas", { concurrency: true }, () => {
  for (const [driver, topology, client] of CASES) {
    test(`${driver}, ${topology}, ${JSON.stringify(client)}: none is asked`, async (t) => {
      const { servers, open } = await setUp(t, topology, driver);
      // In a cluster, the last has the slots of {a} and {d}.
      const primary = servers.primaries.at(-1)!;
      const replica = servers.spares[0] ?? (await servers.addNode(primary));
      if (topology === "cluster") {
        // One whose offset is still zero is not listed, and pings are ten seconds apart.
        await primary.call("CONFIG SET repl-ping-replica-period 1");
        const id = String(await replica.call("CLUSTER MYID"));
        await eventually("the replica is listed", async () =>
          (await servers.each("CLUSTER SLOTS")).every((it) => String(it).includes(id)),
        );
      }
      const { guard } = await open({ client });
      const orders = guard.cache("{a}:", { filter: "{d}orders" });
      await orders.rebuildFilter(() => [0], { capacity: 100, errorRate: 1e-9 });
      const offset = Number(await primary.info("master_repl_offset"));
      await eventually(
        "the replica has the filter",
        async () => Number(await replica.info("slave_repl_offset")) >= offset,
      );
      // This holds up the primary's stream, and no read.
      await replica.call("CLIENT PAUSE 600000 WRITE");

      // Several rounds, for a driver that takes turns or picks at random.
      for (let id = 1; id <= 10; id++) {
        await orders.created(id);
        const statusOf = async () => (await orders.read(id, () => "row")).status;
        assert.deepEqual([await statusOf(), await statusOf()], ["LOADED", "HIT"]);
        await orders.clear();
        assert.equal(await primary.call(`EXISTS {a}:${id}`), 0);
      }
    });
  }

  test("an ioredis client that asks Sentinel for a replica is refused", () => {
    for (const role of ["slave", "slave-master"] as const) {
      const sentinels = [{ host: HOST }];
      const client = new Redis({ sentinels, name: SERVICE, role, lazyConnect: true });
      assert.throws(() => new Guard(client), { name: "ConfigError", message: /role/ });
    }
  });
});
