import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, before, beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient, createCluster } from "redis";
import { readThrough } from "./read-through.js";

const dir = mkdtempSync(join(tmpdir(), "guard-example-"));
const servers = [];
let redis;

async function freePorts(count) {
  const probes = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(probes.map((probe) => once(probe, "listening")));
  const ports = probes.map((probe) => probe.address().port);
  await Promise.all(probes.map((probe) => once(probe.close(), "close")));
  return ports;
}

async function startServer(port, ...config) {
  const server = spawn(process.env.REDIS_SERVER || "redis-server", [
    ...["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", dir, ...config],
    ...["--loadmodule", resolve(process.env.GUARD_MODULE)],
  ]);
  servers.push(server);
  await new Promise((ready, failed) => {
    let log = "";
    server.stdout.on("data", (text) => (log += text).includes("Ready to accept") && ready());
    server.on("error", failed).on("exit", () => failed(new Error(log)));
  });
  return `redis://127.0.0.1:${port}`;
}

async function until(holds) {
  while (!(await holds())) await sleep(20);
}

before(async () => {
  const [port] = await freePorts(1);
  redis = await createClient({ url: await startServer(port) }).connect();
});

beforeEach(() => redis.flushAll());

after(() => {
  redis?.destroy();
  for (const server of servers) server.kill("SIGKILL");
  rmSync(dir, { recursive: true, force: true });
});

const SLOW = { timeout: 120_000 };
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

test("a failed load is not a missing row", SLOW, async () => {
  await assert.rejects(readThrough(redis, "order:1", broken), /database down/);
  // The back-off is short, so a slow machine may need another failure to see it.
  const statusOf = () => readThrough(redis, "order:1", broken).then(assert.fail, (it) => it.status);
  await until(async () => (await statusOf()) === "FAILED");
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

test("an id may be a number, and a row an object", async () => {
  for (const load of [async () => ({ total: 42 }), never]) {
    assert.equal(await readThrough(redis, "order:1", load, ["orders", 1]), '{"total":42}');
  }
});

test("a failed fill costs the caching, and not the row", async (t) => {
  await call("ACL SETUSER default -guard.setjitter");
  t.after(() => call("ACL SETUSER default +@all"));
  assert.equal(await readThrough(redis, "order:1", async () => "paid"), "paid");
  assert.equal((await call("GUARD.GET order:1"))[0], "MISS");
});

test("a slow load keeps its lease, and its callers wait for it", SLOW, async (t) => {
  await call('CONFIG SET guard.policies {"order:":{"lease":"4500ms"}}');
  t.after(() => call("CONFIG SET guard.policies {}"));
  let loads = 0;
  const load = () => sleep(5000, `load ${++loads}`);
  const callers = Array.from({ length: 10 }, () => readThrough(redis, "order:1", load));
  assert.deepEqual(await Promise.all(callers), Array(10).fill("load 1"));
});

test("a cluster is read, with the filter on another node", SLOW, async (t) => {
  const nodes = [];
  for (const slots of ["0 8191", "8192 16383"]) {
    const [port, bus] = await freePorts(2);
    const config = `--cluster-enabled yes --cluster-port ${bus} --cluster-config-file ${port}.conf`;
    const url = await startServer(port, ...config.split(" "));
    const admin = await createClient({ url })
      .on("error", () => {})
      .connect();
    t.after(() => admin.destroy());
    await admin.sendCommand(`CLUSTER ADDSLOTSRANGE ${slots}`.split(" "));
    await nodes[0]?.admin.sendCommand(`CLUSTER MEET 127.0.0.1 ${port} ${bus}`.split(" "));
    nodes.push({ url, admin });
  }
  for (const { admin } of nodes) {
    await until(async () => (await admin.clusterInfo()).includes("cluster_state:ok"));
  }
  const cluster = await createCluster({ rootNodes: [{ url: nodes[0].url }] }).connect();
  t.after(() => cluster.destroy());
  const send = (line) => cluster.sendCommand("orders", false, line.split(" "));
  const token = await send("GUARD.BFRESERVE orders 0.000001 100");
  await send(`GUARD.BFLOAD orders ${token} 1 2 3 4`);
  await send(`GUARD.BFCOMMIT orders ${token}`);
  for (const id of [1, 2, 3, 4]) {
    for (const load of [async () => "paid", never]) {
      assert.equal(await readThrough(cluster, `order:${id}`, load, ["orders", id]), "paid");
    }
  }
  assert.equal(await readThrough(cluster, "order:9", never, ["orders", 9]), null);
});
