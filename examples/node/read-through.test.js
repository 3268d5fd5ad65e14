import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { resolve } from "node:path";
import { after, before, beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "redis";
import { readThrough } from "./read-through.js";

let server, redis;

before(async () => {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  server = spawn(process.env.REDIS_SERVER || "redis-server", [
    ...["--port", port, "--bind", "127.0.0.1", "--save", ""],
    ...["--loadmodule", resolve(process.env.GUARD_MODULE)],
  ]);
  await new Promise((ready, failed) => {
    let log = "";
    server.stdout.on("data", (text) => (log += text).includes("Ready to accept") && ready());
    server.on("error", failed).on("exit", () => failed(new Error(log)));
  });
  redis = await createClient({ url: `redis://127.0.0.1:${port}` }).connect();
});

beforeEach(() => redis.flushAll());

after(() => {
  redis?.destroy();
  server?.kill();
});

const call = (line) => redis.sendCommand(line.split(" "));
const never = async () => assert.fail("the database was queried");
const broken = async () => Promise.reject(new Error("database down"));

test("a row or its absence is loaded once", async () => {
  for (const row of ["paid", "", null, undefined]) {
    assert.equal(await readThrough(redis, `order:${row}`, async () => row), row ?? null);
    assert.equal(await readThrough(redis, `order:${row}`, never), row ?? null);
  }
});

test("the filter turns unknown ids away", async () => {
  const token = await call("GUARD.BFRESERVE orders 0.0001 100");
  await call(`GUARD.BFLOAD orders ${token} 1`);
  await call(`GUARD.BFCOMMIT orders ${token}`);
  assert.equal(await readThrough(redis, "order:9", never, ["orders", "9"]), null);
  assert.equal(await readThrough(redis, "order:1", async () => "paid", ["orders", "1"]), "paid");
});

test("callers on one connection share one load", async () => {
  let loads = 0;
  const load = () => sleep(100, `load ${++loads}`);
  const callers = Array.from({ length: 100 }, () => readThrough(redis, "order:1", load));
  assert.deepEqual(await Promise.all(callers), Array(100).fill("load 1"));
});

test("a failed load is not a missing row", async () => {
  await assert.rejects(readThrough(redis, "order:1", broken), /database down/);
  await assert.rejects(readThrough(redis, "order:1", broken), { status: "FAILED" });
});

test("a stale value is refreshed, or else served", async () => {
  for (const key of ["order:1", "order:2"]) {
    await call(`GUARD.SETJITTER ${key} old`);
    await call(`GUARD.INVALIDATE ${key} SOFT 1m`);
  }
  assert.equal(await readThrough(redis, "order:1", async () => "new"), "new");
  assert.equal(await readThrough(redis, "order:2", broken), "old");
});

test("a load overtaken by a change is not cached", async () => {
  await readThrough(redis, "order:1", () => call("GUARD.INVALIDATE order:1").then(() => "old"));
  assert.equal(await readThrough(redis, "order:1", async () => "new"), "new");
});
