// What goes in and comes out: ids, rows, errors and settings.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { createClientPool } from "redis";
import * as api from "redis-guard";
import { connect } from "./support/clients.js";
import { eventually, gate } from "./support/eventually.js";
import { Server, type Servers } from "./support/servers.js";
import { ioError, never, setUp } from "./support/service.js";

const isConfig = (message: RegExp) => ({ name: "ConfigError", message });

describe("values", { concurrency: true }, () => {
  test("shards agree with the other clients", () => {
    const lines = readFileSync("../../tests/fixtures/shard-vectors.tsv", "utf8")
      .trimEnd()
      .split("\n");
    assert.ok(lines.length > 20);
    for (const [id = "", shards, shard] of lines.map((line) => line.split("\t"))) {
      assert.equal(api.shardOf(id, Number(shards)), Number(shard), id);
    }
  });

  test("a row is JSON, has one shape on a miss and a hit, and is each caller's own", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const orders = (await open()).guard.cache<object>("order:");
    const load = (id: number) => ({ id, paid: undefined, note: "né 🙂" });
    const [first, second] = await Promise.all([orders.get(7, load), orders.get(7, never)]);
    const row = { id: 7, note: "né 🙂" };
    const hits = await Promise.all([orders.get("7", never), orders.get(7n, never)]);
    assert.deepEqual([first, second, ...hits], [row, row, row, row]);
    assert.equal(new Set([first, second, ...hits]).size, 4);
    assert.equal(await servers.call("GET order:7"), JSON.stringify(row));
  });

  test("only null and undefined mean no row, and bytes are kept", async (t) => {
    const { guard } = await (await setUp(t, "single", "redis")).open();
    const check = async <T>(cache: api.Cache<T>, rows: (T | null | undefined)[]) => {
      const expected = rows.map((row) => row ?? null);
      assert.deepEqual(await cache.getMany(rows.keys(), () => rows.entries()), expected);
      // The second read of each shares the request of the first.
      const reads = [...rows.keys(), ...rows.keys()].map((id) => cache.get(id, never));
      assert.deepEqual(await Promise.all(reads), [...expected, ...expected]);
    };
    await check(guard.cache("json:"), [0, false, "", [], null, undefined]);
    await check(guard.cache("text:", { codec: api.text }), ["", "NULL"]);
    await check(guard.cache("bytes:", { codec: api.bytes }), [
      Buffer.from([0, 255, 13, 10]),
      Buffer.alloc(0),
    ]);
  });

  test("keys that end alike share no read but their own, before and after a write", async () => {
    const orders = api.Guard.inMemory().cache<string>("order:", { maxWait: 0 });
    const ids = ["a:details", "b:details", "c:details"];
    const query = gate();
    const readAll = (age: string) =>
      ids.map((id) => orders.get(id, () => query.opened.then(() => `${age} ${id[0]}`)));
    const [first, second] = [readAll("old"), readAll("unused")];
    await eventually("they load", () => orders.counts.loads === 3);
    await orders.invalidateMany(ids.slice(0, 2));
    const third = readAll("new");
    query.open();
    const rows = await Promise.all([...first, ...second, ...third]);
    // The second reads of a and b began after loads that were then overtaken.
    assert.equal(rows.join(), "old a,old b,old c,new a,new b,old c,new a,new b,old c");
  });

  test("a stored row that fails its schema is loaded again", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const codec = api.json((value) => (typeof value === "number" ? value : assert.fail()));
    const totals = (await open()).guard.cache("total:", { codec });
    await servers.call('SET total:1 "old"');
    assert.deepEqual(await totals.read(1, () => 5), { status: "LOADED", value: 5 });
  });

  test("a loader's error is passed on, and a refusal says when to retry", async (t) => {
    const { open, takeLease } = await setUp(t, "single", "ioredis");
    const orders = (await open()).guard.cache("order:", { backoff: 300_000, maxWait: 0 });
    const failure = ioError("database down");
    await assert.rejects(
      orders.get(1, () => Promise.reject(failure)),
      (error) => error === failure,
    );
    await takeLease("order:2");
    const isRefusal = (status: string) => (error: unknown) =>
      error instanceof api.RefusedError && error.status === status && error.retryAfter > 100_000;
    await assert.rejects(orders.get(1, never), isRefusal("FAILED"));
    await assert.rejects(
      orders.getMany([2, 3], () => []),
      isRefusal("BUSY"),
    );
  });

  test("what a loader cannot mean is an error, and is not cached as no row", async (t) => {
    const { guard } = await (await setUp(t, "single", "ioredis")).open();
    const orders = guard.cache("order:", { backoff: 0, maxWait: 0 });
    await assert.rejects(
      orders.get(1, () => never),
      isConfig(/row '1'.*from function to null/),
    );
    for (const rows of [[{ id: 1 }], { 1: "row" }, undefined]) {
      await assert.rejects(
        orders.getMany([1], () => rows as never),
        isConfig(/\[id, row\] pairs/),
      );
    }
    const tagged = (tags: string[]) => orders.get(1, () => "row", { describe: () => ({ tags }) });
    await assert.rejects(
      tagged(Array.from({ length: 257 }, (_, n) => `t${n}`)),
      isConfig(/limit is 256/),
    );
    await assert.rejects(tagged(["é".repeat(513)]), isConfig(/limit is 1024/));
    await assert.rejects(tagged("all" as never), isConfig(/must be an array/));
    assert.deepEqual(await orders.read(1, () => "row"), { status: "LOADED", value: "row" });
  });

  test("bad ids, settings and connections are refused by name", async (t) => {
    const { guard, connection } = await (await setUp(t, "single", "ioredis")).open();
    const orders = guard.cache("order:");
    for (const id of [undefined, null, {}, [1], NaN, 1.5, 2 ** 53, "\ud800"]) {
      await assert.rejects(orders.get(id as never, never), isConfig(/an id must be/));
      await assert.rejects(orders.invalidate(id as never), isConfig(/an id must be/));
    }
    await assert.rejects(orders.invalidateMany("12"), isConfig(/ids must be an array/));
    assert.throws(() => guard.cache("a:", { TTL: 5 } as never), isConfig(/unknown setting 'TTL'/));
    assert.throws(
      () => guard.cache("a:", { ttl: "5m" } as never),
      isConfig(/ttl must be in millis/),
    );
    assert.throws(() => guard.cache("a:", { ttl: NaN }), isConfig(/ttl must be/));
    assert.throws(() => new api.Guard(connection, { timeout: 0 }), isConfig(/timeout must be/));
    for (const other of [undefined, "redis://localhost", createClientPool()]) {
      assert.throws(() => new api.Guard(other as never), isConfig(/must be an ioredis/));
    }
  });

  test("a server without the module, and a cluster's node by itself, are named", async (t) => {
    const bare = await Server.start(['save ""']);
    t.after(() => bare.stop());
    const { servers } = await setUp(t, "cluster", "ioredis");
    const failures = [
      [bare, /no guard module/],
      [servers.first, /part of a cluster/],
    ] as const;
    for (const [server, message] of failures) {
      const client = await connect("ioredis", {
        topology: "single",
        primaries: [server],
      } as Servers);
      const orders = new api.Guard(client.connection, { timeout: 60_000 }).cache("order:");
      await assert
        .rejects(orders.getMany([1, 2, 3, 4], never), { message })
        .finally(() => client.close());
    }
  });

  test("a background refresh has its caller's context, and outlives its signal", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const orders = (await open()).guard.cache("order:");
    await servers.call('GUARD.SETJITTER order:1 "old" 1h 0 EARLY 2h');
    const tenant = new AsyncLocalStorage<string>();
    const request = new AbortController();
    const { opened, open: proceed } = gate();
    const load: api.Loader<unknown, number> = async (_, { signal }) => {
      await opened;
      signal?.throwIfAborted();
      return tenant.getStore();
    };
    assert.equal(
      await tenant.run("acme", () => orders.get(1, load, { signal: request.signal })),
      "old",
    );
    request.abort();
    proceed();
    await eventually(
      "it is refreshed",
      async () => (await servers.call("GET order:1")) === '"acme"',
    );
  });

  test("an abort gives its reason, reaches the loader, and frees a lease that was on its way", async (t) => {
    const { guard } = await (await setUp(t, "single", "redis")).open();
    const orders = guard.cache("order:", { lease: 3_600_000, maxWait: 60_000, backoff: 300_000 });
    const reason = new Error("the client hung up");
    const isReason = (error: unknown) => error === reason;
    await assert.rejects(orders.get(1, never, { signal: AbortSignal.abort(reason) }), isReason);

    const early = new AbortController();
    const sent = orders.get(1, never, { signal: early.signal });
    early.abort(reason);
    await assert.rejects(sent, isReason);

    const late = new AbortController();
    const load: api.Loader<unknown, number> = (_, { signal }) => {
      late.abort(reason);
      signal?.throwIfAborted();
      return "not aborted";
    };
    await assert.rejects(orders.get(1, load, { signal: late.signal }), isReason);
    assert.equal(await orders.get(1, () => "row"), "row");
    assert.equal(orders.counts.loads, 2);
    assert.equal(orders.counts.failedLoads, 0);
  });

  test("withLock excludes, releases after an error, and signals a loss", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const { guard } = await open();
    const nested = () => guard.withLock("lock:a", never);
    await assert.rejects(guard.withLock("lock:a", nested, { length: 3_600_000 }), {
      status: "BUSY",
    });
    assert.equal(await servers.call("EXISTS lock:a"), 0);
    const overtaken = async (lock: api.Lock) => {
      await servers.call("SET lock:a theirs");
      await eventually("the loss is seen", () => lock.signal.aborted);
    };
    await assert.rejects(guard.withLock("lock:a", overtaken, { length: 300 }), api.LockLostError);
    {
      await using lock = await guard.lock("lock:b", { length: 100 * 86_400_000 });
      assert.equal(lock?.isHeld, true);
    }
    assert.equal(await servers.call("EXISTS lock:b"), 0);
  });
});
