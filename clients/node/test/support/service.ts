import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { Guard, type GuardOptions } from "redis-guard";
import { connect, type DriverName, type Settings } from "./clients.js";
import { eventually, PATIENCE } from "./eventually.js";
import { Servers, type Topology } from "./servers.js";

export const never = () => assert.fail("the database was queried");

/** As Node.js makes one. */
export const ioError = (message: string) =>
  Object.assign(new Error(message), { code: "EIO", syscall: "read" });

/** Servers, and the clients on them, that last as long as the test. */
export async function setUp(test: TestContext, topology: Topology, driver: DriverName) {
  const servers = await Servers.start(topology);
  const closers: (() => unknown)[] = [];
  test.after(async () => {
    for (const close of closers) await close();
    await servers.stop();
  });
  const open = async (settings?: Settings, options?: GuardOptions) => {
    const client = await connect(driver, servers, settings);
    const log: string[] = [];
    const note = (message: string) => void log.push(message);
    const logger = { info: note, warn: note, error: note };
    const guard = new Guard(client.connection, { timeout: PATIENCE, logger, ...options });
    closers.push(
      () => guard.close(),
      () => client.close(),
    );
    await eventually("the client connects", () => guard.check());
    return { guard, log, connection: client.connection };
  };
  const untilWaiting = (count = 1) =>
    eventually(
      "callers wait on the server",
      async () => (await servers.info("blocked_clients")) === count,
    );
  /** Takes a key's lease, as another process would. Gives the function that fills it. */
  const takeLease = async (key: string) => {
    const [, , token] = (await servers.call(`GUARD.GET ${key} LEASE 1h`)) as string[];
    return (value: string) => servers.call(`GUARD.SETJITTER ${key} ${value} TOKEN ${token}`);
  };
  return { servers, open, untilWaiting, takeLease };
}
