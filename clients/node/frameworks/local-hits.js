// Local hits against BentoCache's, with Redis behind both, in alternating rounds.

import { createRequire } from "node:module";
import { BentoCache, bentostore } from "bentocache";
import { memoryDriver } from "bentocache/drivers/memory";
import { redisBusDriver, redisDriver } from "bentocache/drivers/redis";

const require = createRequire(new URL("../package.json", import.meta.url));
const { Redis } = require("ioredis");
const { Guard } = require("redis-guard");
const { compare, KEYS, rate, rowOf } = require("./build/bench/rounds.js");
const { eventually } = require("./build/test/support/eventually.js");
const { HOST, Servers } = require("./build/test/support/servers.js");

const servers = await Servers.start("single");
const connection = { host: HOST, port: servers.first.port };
const redis = new Redis(connection);
const guard = new Guard(redis, { localCache: KEYS, timeout: 60_000 });
const orders = guard.cache("order:", { ttl: 3_600_000 });
const ours = (id) => orders.get(id, rowOf);

console.log("\n| BentoCache's memory | Our local hits a second | Of BentoCache's | Reads sent |");
console.log("|---|---|---|---|");
for (const serialize of [true, false]) {
  await servers.each("FLUSHALL");
  await eventually("the flush is heard", () => guard.localEntries === 0);
  const store = bentostore()
    .useL1Layer(memoryDriver({ maxItems: KEYS, serialize }))
    .useL2Layer(redisDriver({ connection }))
    .useBus(redisBusDriver({ connection }));
  const bento = new BentoCache({ default: "orders", stores: { orders: store }, ttl: "1h" });
  const theirs = (id) => bento.getOrSet({ key: `order:${id}`, factory: () => rowOf(id) });
  for (const read of [ours, theirs]) await rate(read, 1, 3 * KEYS);
  await servers.each("CONFIG RESETSTAT");
  const { hits, ratio } = await compare(ours, theirs, 1, 5000);
  const sent = (await servers.sent("guard.get")) + (await servers.sent("get"));
  const kind = serialize ? "a copy for each caller, the default" : "one object for all";
  console.log(`| ${kind} | ${hits} | ${ratio} | ${sent} |`);
  await bento.disconnectAll();
}
guard.close();
redis.disconnect();
await servers.stop();
