// The Node.js worker. ../whole/README.md describes its input and output.

import { createRequire } from "node:module";
import { connect } from "node:net";
import { createInterface } from "node:readline";

const require = createRequire(new URL("../../clients/node/package.json", import.meta.url));
const { Cluster } = require("ioredis");
const { Guard, text } = require("redis-guard");

const [port, lanes, ...ports] = process.argv.slice(2).map(Number);
const redis = new Cluster(
  ports.map((port) => ({ host: "127.0.0.1", port })),
  { redisOptions: { username: "node", password: "secret" } },
);
// The guard reports outages itself.
redis.on("error", () => {});
const guard = new Guard(redis, { localCache: 5000, logger: console });
const settings = { codec: text, refreshInline: true };
const caches = {
  "order:": guard.cache("order:", { ...settings, filter: "orders", shards: 8 }),
  "orders-of:": guard.cache("orders-of:", settings),
  "coupon:": guard.cache("coupon:", settings),
};
const modes = { plain: {}, consistent: { maxStaleness: 0 }, fresh: { fresh: true } };

function spell({ status, value, retryAfter }) {
  if (retryAfter !== undefined) return "!";
  return value == null ? "-" : (status === "STALE" ? "~" : "") + value;
}

async function serve(socket) {
  const lines = createInterface({ input: socket })[Symbol.asyncIterator]();
  let lock;

  async function load(ids) {
    socket.write(`LOAD ${ids.join(" ")}\n`);
    const rows = (await lines.next()).value.split(" ");
    if (rows[0] === "FAILED") throw Object.assign(new Error("no database"), { code: "ECONNRESET" });
    return ids.map((id, index) => [id, rows[index]]).filter(([, row]) => row !== "-");
  }

  async function read(verb, prefix, mode, ...ids) {
    if (verb === "many") return caches[prefix].readMany(ids, load, modes[mode]);
    const tagged = verb === "tagged" && { describe: () => ({ tags: [prefix + ids[0]] }) };
    const loadOne = async (id) => (await load([id]))[0]?.[1] ?? null;
    return [await caches[prefix].read(ids[0], loadOne, { ...modes[mode], ...tagged })];
  }

  async function answer(verb, ...words) {
    if (verb === "heap") {
      globalThis.gc();
      const { heapUsed, external } = process.memoryUsage();
      return heapUsed + external;
    } else if (verb === "lock") {
      lock = await guard.lock(words[0], { length: Number(words[1]), wait: 100 });
      return lock?.fence ?? "TAKEN";
    } else if (verb === "verify") await lock.verify();
    else if (verb === "unlock") await lock.release();
    else if (verb === "invalidate") await caches[words[0]].invalidate(words[1]);
    else if (verb === "invalidate-tag") await guard.invalidateTag(words.join(""));
    else return (await read(verb, ...words)).map(spell).join(" ");
    return "OK";
  }

  for await (const line of lines) {
    const reply = await answer(...line.split(" ")).catch((error) => console.error(String(error)));
    socket.write(`${reply ?? "ERROR"}\n`);
  }
}

await Promise.race(Array.from({ length: lanes }, () => serve(connect(port, "127.0.0.1"))));
process.exit();
