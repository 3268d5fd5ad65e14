// Nothing of ours keeps a process alive once the application has closed its client.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { setUp } from "./support/service.js";

const SCRIPT = `
  import { Guard } from "redis-guard";
  import { connect } from "./build/test/support/clients.js";
  const [driver, servers] = JSON.parse(process.argv[1]);
  const client = await connect(driver, servers);
  const quiet = () => {};
  const logger = { info: quiet, warn: quiet, error: quiet };
  const guard = new Guard(client.connection, { timeout: 3600000, localCache: 10, logger });
  const filterSource = { scan: () => [1], capacity: 10, every: 3600000 };
  const orders = guard.cache("order:", { filter: "orders", filterSource, settle: 3600000 });
  await orders.get(1, () => "row");
  await orders.get(1, () => "row", { maxStaleness: 0 });
  await orders.clear();
  await guard.invalidateTag("all");
  await guard.lock("lock:a", { length: 3600000 });
  await guard.lock("lock:a", { wait: 200 });
  await client.close();
  await orders.invalidate(1).catch(quiet);
  console.log(guard.pendingWrites);
`;

const CASES = [
  ["ioredis", "single"],
  ["ioredis", "sentinel"],
  ["ioredis", "cluster"],
  ["redis", "single"],
  ["redis", "cluster"],
] as const;

describe(
  "a process with a keeper, a lock, idle connections and a kept write ends",
  { concurrency: true },
  () => {
    for (const [driver, topology] of CASES) {
      test(`${driver}, ${topology}`, async (t) => {
        const { servers } = await setUp(t, topology, driver);
        const args = ["--input-type=module", "--eval", SCRIPT, JSON.stringify([driver, servers])];
        const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 120_000 });
        assert.equal(stdout.trim(), "1");
      });
    }
  },
);
