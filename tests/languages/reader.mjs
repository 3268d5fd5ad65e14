// The Node.js reader. README.md describes its input and output.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(new URL("../../clients/node/package.json", import.meta.url));
const { Cluster, Redis } = require("ioredis");
const { Guard, GuardError, LockLostError } = require("redis-guard");

const [topology, address, relaxed] = process.argv.slice(2);
const url = `redis://${address}`;
const [host, port] = address.split(":");
const redis = {
  single: () => new Redis(url),
  sentinel: () => new Redis({ sentinels: [{ host, port: Number(port) }], name: "guard" }),
  cluster: () => new Cluster([url]),
}[topology]();
// The guard reports outages itself.
redis.on("error", () => {});
const minute = 60_000;
const settings = { filter: "orders", shards: 64, maxWait: minute, lease: minute };
const guard = new Guard(redis, { timeout: minute, ...(relaxed && { replicaWait: 0 }) });
const orders = guard.cache("order:", settings);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function load() {
  console.log("LOADING");
  return JSON.parse((await lines.next()).value);
}

let lock;

async function useLock([verb, key, length, wait]) {
  try {
    if (verb === "lock") {
      lock = await guard.lock(key, { length: Number(length), wait: Number(wait) });
      return lock ? `HELD ${lock.fence}` : "TAKEN";
    }
    await (verb === "verify" ? lock.verify() : lock.release());
    return "OK";
  } catch (error) {
    if (!(error instanceof GuardError)) throw error;
    return error instanceof LockLostError ? "LOST" : "UNAVAILABLE";
  }
}

for await (const line of lines) {
  const [verb, type, ...words] = line.split(" ");
  const id = type === "int" ? Number(words[0]) : words.join(" ");
  if (["lock", "verify", "unlock"].includes(verb)) {
    console.log(await useLock(line.split(" ")));
  } else if (verb === "clear") {
    await orders.clear();
    console.log("OK");
  } else if (verb === "created") {
    await orders.created(id);
    console.log("OK");
  } else {
    const { status, value } = await orders.read(id, load);
    console.log(status, JSON.stringify(value ?? null));
  }
}
redis.disconnect();
