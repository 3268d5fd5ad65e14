// The Node.js reader. README.md describes its input and output.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(new URL("../../clients/node/package.json", import.meta.url));
const { Cluster, Redis } = require("ioredis");
const { Guard } = require("redis-guard");

const [topology, address] = process.argv.slice(2);
const url = `redis://${address}`;
const redis = topology === "cluster" ? new Cluster([url]) : new Redis(url);
const minute = 60_000;
const settings = { filter: "orders", shards: 64, maxWait: minute, lease: minute };
const orders = new Guard(redis, { timeout: minute }).cache("order:", settings);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function load() {
  console.log("LOADING");
  return JSON.parse((await lines.next()).value);
}

for await (const line of lines) {
  const [verb, type, ...words] = line.split(" ");
  const id = type === "int" ? Number(words[0]) : words.join(" ");
  if (verb === "created") {
    await orders.created(id);
    console.log("OK");
  } else {
    const { status, value } = await orders.read(id, load);
    console.log(status, JSON.stringify(value ?? null));
  }
}
redis.disconnect();
