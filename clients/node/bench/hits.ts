// Hits through the package against the same driver's GET and JSON.parse, in alternating rounds.

import { cpus } from "node:os";
import { Guard } from "redis-guard";
import { connect, type DriverName } from "../test/support/clients.js";
import { eventually } from "../test/support/eventually.js";
import { Servers } from "../test/support/servers.js";
import { compare, KEYS, rate, type Read, ROUNDS, rowOf } from "./rounds.js";

async function commands(servers: Servers): Promise<number> {
  const stats = (await servers.each("INFO commandstats")).join("\n");
  const counts = stats.matchAll(/^cmdstat_(?!info|config)\S+?:calls=(\d+).*rejected_calls=(\d+)/gm);
  return [...counts].reduce(
    (sum, [, calls, rejected]) => sum + Number(calls) + Number(rejected),
    0,
  );
}

async function measure(driver: DriverName, servers: Servers, hasFilter: boolean): Promise<void> {
  await servers.each("FLUSHALL");
  const client = await connect(driver, servers);
  const redis = client.connection as unknown as { get(key: string): Promise<string> };
  const guard = new Guard(client.connection, { timeout: 60_000 });
  await eventually("the client connects", () => guard.check());
  const shards = hasFilter && servers.topology === "cluster" ? 16 : undefined;
  const orders = guard.cache("order:", { filter: hasFilter ? "orders" : undefined, shards });
  const ids = Array.from({ length: KEYS }, (_, id) => id);
  if (hasFilter) await orders.rebuildFilter(() => ids, { capacity: KEYS });
  await orders.getMany(ids, (missing) => missing.map((id) => [id, rowOf(id)]));
  const prefixes = ids.map((id) => orders.key(id).replace(/\d+$/, ""));
  const plain: Read = async (id) => JSON.parse(await redis.get(`${prefixes[id]}${id}`)) as unknown;
  const guarded: Read = (id) => orders.get(id, rowOf);

  await servers.each("CONFIG RESETSTAT");
  await rate(guarded, 64, 20_000);
  const perHit = (await commands(servers)) / 20_000;
  await rate(plain, 64, 20_000);
  for (const [callers, reads] of [
    [1, 200],
    [64, 2000],
  ] as const) {
    const { hits, ratio } = await compare(guarded, plain, callers, reads);
    const cells = [driver, servers.topology, hasFilter ? "yes" : "no", callers, hits, ratio];
    console.log(`| ${cells.join(" | ")} | ${perHit.toFixed(2)} |`);
  }
  guard.close();
  await client.close();
}

async function main(): Promise<void> {
  console.log(
    `Node.js ${process.version}, ${cpus()[0]?.model}; medians of ${ROUNDS} rounds, with quartiles\n`,
  );
  console.log(
    "| Driver | Servers | Filter | Callers | Hits a second | Of GET and parse | Commands a hit |",
  );
  console.log("|---|---|---|---|---|---|---|");
  for (const topology of ["single", "cluster"] as const) {
    const servers = await Servers.start(topology);
    for (const driver of ["ioredis", "redis"] as const) {
      for (const hasFilter of [false, true]) await measure(driver, servers, hasFilter);
    }
    await servers.stop();
  }
}

void main();
