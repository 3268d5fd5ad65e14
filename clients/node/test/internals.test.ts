// The members of the drivers that the package uses and they do not document.

import assert from "node:assert/strict";
import { Socket } from "node:net";
import { resolve } from "node:path";
import { describe, test } from "node:test";
import type { Redis } from "ioredis";
import type * as Internals from "../dist/connection/internals.js";
import { HOST } from "./support/servers.js";
import { setUp } from "./support/service.js";

const load = () => import(resolve("dist/connection/internals.js")) as Promise<typeof Internals>;

describe("the drivers' undocumented members", { concurrency: 3 }, () => {
  for (const driver of ["ioredis", "ioredis5"] as const) {
    test(driver, async (t) => {
      const { ioredis } = await load();
      const { servers, open } = await setUp(t, "single", driver);
      const redis = (await open()).connection as Redis;
      const selecting = redis.select(2);
      assert.equal(ioredis.awaitsReplies(redis), true);
      await selecting;
      assert.equal(ioredis.awaitsReplies(redis), false);
      assert.equal(ioredis.selected(redis), 2);
      assert.ok(ioredis.stream(redis) instanceof Socket);
      assert.equal(ioredis.stream(redis)?.remotePort, servers.first.port);
    });
  }

  for (const driver of ["redis", "redis5"] as const) {
    // Version 5 has no keyPrefix.
    const keyPrefix = driver === "redis" ? "shop:" : "";

    test(`${driver}, sentinel`, async (t) => {
      const { nodeRedis } = await load();
      const { servers, open } = await setUp(t, "sentinel", driver);
      const { connection } = await open({ client: { keyPrefix } });
      assert.equal(nodeRedis.keyPrefix(connection), keyPrefix);
      const portOf = (primary: { options: { socket: { port: number } } }) =>
        Promise.resolve(primary.options.socket.port);
      assert.equal(await nodeRedis.onPrimary(connection, portOf), servers.first.port);
    });

    test(`${driver}, cluster`, async (t) => {
      const { nodeRedis } = await load();
      const { servers, open } = await setUp(t, "cluster", driver);
      const nodeAddressMap = { "unused:1": { host: HOST, port: servers.first.port } };
      const { connection } = await open({ client: { keyPrefix, nodeAddressMap } });
      assert.equal(nodeRedis.keyPrefix(connection), keyPrefix);
      assert.deepEqual(nodeRedis.addressMap(connection), nodeAddressMap);
      const { masters } = connection as unknown as { masters: { client: object }[] };
      await servers.each("CONFIG RESETSTAT");
      await nodeRedis.rediscover(connection, masters[0]!.client);
      assert.equal(await servers.sent("cluster|slots"), 1);
    });
  }
});
