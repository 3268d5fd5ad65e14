// The application's connection, with the settings that real services give it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import { RESP_TYPES } from "redis";
import { type DriverName, DRIVERS, IS_FULL_RUN, type Settings } from "./support/clients.js";
import { eventually } from "./support/eventually.js";
import { freePort, HOST, type Topology } from "./support/servers.js";
import { never, setUp } from "./support/service.js";

type Rig = Awaited<ReturnType<typeof setUp>>;

/** Uses every kind of command, and of connection. */
async function tour(
  { servers, open, takeLease, untilWaiting }: Rig,
  settings: Settings,
  prefix = "",
) {
  const { guard } = await open(settings);
  const filterSource = {
    scan: () => [1, 2, 3, 4],
    capacity: 1000,
    errorRate: 1e-9,
    every: 3_600_000,
  };
  const orders = guard.cache<object>("order:", { filter: "orders", filterSource, maxWait: 60_000 });
  let bogus = 100;
  await eventually(
    "the filter gates",
    async () => (await orders.read(bogus++, () => null)).status === "ABSENT",
  );
  const load = (id: number) => ({ id });
  const options = { describe: () => ({ tags: ["all"] }) };
  const statusOf = async (id: number) => (await orders.read(id, load, options)).status;

  assert.deepEqual(await orders.getMany([1, 2], (ids) => ids.map((id) => [id, { id }])), [
    { id: 1 },
    { id: 2 },
  ]);
  assert.equal(await servers.call(`GET ${prefix}order:1`), '{"id":1}');
  await servers.each("CONFIG RESETSTAT");
  assert.deepEqual(await orders.getMany([1, 2], never), [{ id: 1 }, { id: 2 }]);
  assert.equal(await servers.sent("guard.get"), 2);
  assert.ok((await servers.each("INFO errorstats")).every((it) => !String(it).includes("MOVED")));

  const fill = await takeLease(`${prefix}order:3`);
  const waiter = orders.get(3, never);
  await untilWaiting();
  await fill('{"theirs":true}');
  assert.deepEqual(await waiter, { theirs: true });

  await orders.created(9);
  assert.deepEqual([await statusOf(9), await statusOf(9)], ["LOADED", "HIT"]);
  await guard.invalidateTag("all");
  assert.equal(await statusOf(9), "LOADED");

  const lock = await guard.lock("order:payment", { length: 3_600_000 });
  assert.match(String(await servers.call(`GET ${prefix}order:payment`)), /^lock:/);
  await orders.clear();
  assert.deepEqual([await statusOf(1), await statusOf(2)], ["LOADED", "LOADED"]);
  await lock!.release();
  const verdict = await guard.throttle("rate:a", { limit: 5, window: 3_600_000 });
  assert.deepEqual(verdict, { allowed: true, remaining: 4, retryAfter: 0 });
  const keys = (await servers.each("KEYS *")).flat() as string[];
  assert.deepEqual(
    keys.filter((key) => !key.startsWith(prefix)),
    [],
  );
}

const PREFIXED = { client: { keyPrefix: "shop:" } };
const AS_BUFFERS = {
  [RESP_TYPES.BLOB_STRING]: Buffer,
  [RESP_TYPES.NUMBER]: String,
  [RESP_TYPES.MAP]: Map,
};

const VARIANTS: [DriverName, Topology, Settings][] = [
  [
    "ioredis",
    "single",
    {
      client: { keyPrefix: "shop:", protocol: 2, stringNumbers: true, enableAutoPipelining: true },
    },
  ],
  [
    "ioredis",
    "single",
    { client: { replyMapping: "resp3", lazyConnect: true, enableOfflineQueue: false } },
  ],
  ["ioredis", "sentinel", PREFIXED],
  [
    "ioredis",
    "cluster",
    { client: { scaleReads: "slave", enableAutoPipelining: true }, node: PREFIXED.client },
  ],
  ["ioredis5", "cluster", PREFIXED],
  ["redis", "single", { client: { keyPrefix: "shop:", RESP: 2, disableOfflineQueue: true } }],
  [
    "redis",
    "single",
    { client: { commandOptions: { typeMapping: AS_BUFFERS }, clientSideCache: {} } },
  ],
  ["redis", "sentinel", PREFIXED],
  ["redis", "cluster", { client: { keyPrefix: "shop:", minimizeConnections: true } }],
  ["redis5", "single", {}],
];

async function overTls(t: TestContext, driver: DriverName) {
  const rig = await setUp(t, "single", driver);
  const { first } = rig.servers;
  const [cert, key] = [join(first.dir, "cert.pem"), join(first.dir, "key.pem")];
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=IP:${HOST}`;
  execFileSync("openssl", [...request.split(" "), "-out", cert, "-keyout", key], { stdio: "pipe" });
  const port = await freePort();
  await first.call(
    `CONFIG SET tls-cert-file ${cert} tls-key-file ${key} tls-auth-clients no tls-port ${port}`,
  );
  await first.call("ACL SETUSER app on >secret ~* +@all -@dangerous +info");
  await first.call("CONFIG SET requirepass other");
  await first.call("SELECT 3");
  const ca = readFileSync(cert);
  const client = driver.startsWith("ioredis")
    ? { port, tls: { ca }, username: "app", password: "secret", db: 3 }
    : { url: `rediss://app:secret@${HOST}:${port}/3`, socket: { tls: true, ca } };
  await tour(rig, { client });
}

async function withPasswords(t: TestContext, driver: DriverName, topology: Topology) {
  const rig = await setUp(t, topology, driver);
  await rig.servers.each("ACL SETUSER app on >secret ~* +@all");
  await rig.servers.each("ACL SETUSER default >other");
  await rig.servers.sentinel?.call("ACL SETUSER default >watcher");
  const client = driver.startsWith("ioredis")
    ? { sentinelPassword: "watcher" }
    : { sentinelClientOptions: { password: "watcher" } };
  await tour(rig, { client, node: { username: "app", password: "secret" } });
}

describe("connections", { concurrency: 8 }, () => {
  for (const [driver, topology, settings] of VARIANTS) {
    const said = JSON.stringify(settings);
    test(`${driver}, ${topology}: ${said}`, async (t) => {
      await tour(await setUp(t, topology, driver), settings, said.includes("shop:") ? "shop:" : "");
    });
  }

  for (const driver of IS_FULL_RUN ? DRIVERS : DRIVERS.slice(0, 2)) {
    test(`${driver}: TLS, a user and a database`, (t) => overTls(t, driver));

    for (const topology of ["sentinel", "cluster"] as const) {
      test(`${driver}, ${topology}: passwords`, (t) => withPasswords(t, driver, topology));
    }

    test(`${driver}: a waiter follows the application's SELECT`, async (t) => {
      const { servers, open, untilWaiting } = await setUp(t, "single", driver);
      const { guard, connection } = await open();
      await (connection as Redis).select(2);
      await servers.call("SELECT 2");
      await servers.call("SET lock:a theirs");
      const waiter = guard.lock("lock:a", { wait: 60_000, length: 3_600_000 });
      await untilWaiting();
      await servers.call("DEL lock:a");
      await (await waiter)!.release();
    });

    test(`${driver}: a wait outlasts a short socket time-out`, async (t) => {
      const { servers, open, untilWaiting } = await setUp(t, "single", driver);
      const client = driver.startsWith("ioredis")
        ? { commandTimeout: 1000, socketTimeout: 1000 }
        : { socket: { socketTimeout: 1000, reconnectStrategy: 10 }, pingInterval: 100 };
      const { guard } = await open({ client });
      await servers.call("SET lock:a theirs");
      // A starved machine may trip the application's own time-out, and then we try again.
      await eventually("one connection waits throughout", async () => {
        const stop = new AbortController();
        const waiter = guard.lock("lock:a", { wait: 60_000, signal: stop.signal }).catch(() => {});
        await sleep(2500);
        const clients = String(await servers.call("CLIENT LIST"));
        stop.abort();
        await waiter;
        await untilWaiting(0);
        return / idle=([2-9]|\d\d) flags=b /.test(clients);
      });
    });
  }
});
