// The suite that every client shares.

import { describe, test } from "node:test";
import { Database } from "./scenarios/database.js";
import {
  isForOneProcess,
  needsOwnServers,
  readScenarios,
  type Scenario,
  wordsOf,
} from "./scenarios/script.js";
import { Steps } from "./scenarios/steps.js";
import { World } from "./scenarios/world.js";
import { type DriverName, IS_FULL_RUN } from "./support/clients.js";
import { Servers, type Topology } from "./support/servers.js";

const RESET = "CONFIG SET min-replicas-to-write 0 maxmemory 0 maxclients 1000 guard.policies {}";
const TOPOLOGIES: Topology[] = ["single", "sentinel", "cluster"];
const NOT_FULL = !IS_FULL_RUN && "GUARD_SUITE is not all";
/** GUARD_NEEDS=local_cache runs only the scenarios that need that. */
const only = process.env.GUARD_NEEDS;
const scenarios = readScenarios().filter(({ needs }) => !only || needs?.includes(only));

async function play(scenario: Scenario, driver: DriverName, servers: Servers): Promise<void> {
  for (const line of [RESET, "FLUSHALL", "CONFIG RESETSTAT"]) await servers.each(line);
  if (scenario.policy) {
    await servers.each(
      `CONFIG SET guard.policies ${JSON.stringify({ "order:": scenario.policy })}`,
    );
  }
  await run(scenario, driver, servers);
}

async function run(scenario: Scenario, driver: DriverName | "memory", servers: Servers) {
  const steps = new Steps(
    new World(driver, servers, new Database(wordsOf(scenario.rows ?? "1..3"))),
  );
  try {
    await steps.run(scenario.steps);
  } finally {
    await steps.end();
  }
}

function suite(driver: DriverName, topology: Topology): void {
  const title = `${driver}, ${topology}`;
  const ours = scenarios.filter(({ on }) => on.includes(topology));
  const optionsOf = ({ needs = [] }: Scenario) => {
    const lacking = needs.find((need) => !["cancel", "local_cache"].includes(need));
    return { skip: lacking && `needs ${lacking}`, timeout: 300_000 };
  };

  test(`${title}, on shared servers`, async (group) => {
    const servers = await Servers.start(topology);
    group.after(() => servers.stop());
    for (const scenario of ours.filter(({ steps }) => !needsOwnServers(steps))) {
      await group.test(scenario.name, optionsOf(scenario), () => play(scenario, driver, servers));
    }
  });
  for (const scenario of ours.filter(({ steps }) => needsOwnServers(steps))) {
    test(`${title}: ${scenario.name}`, optionsOf(scenario), async () => {
      const servers = await Servers.start(topology);
      await play(scenario, driver, servers).finally(() => servers.stop());
    });
  }
}

describe("scenarios in memory", { concurrency: true }, () => {
  for (const scenario of scenarios.filter(isForOneProcess)) {
    test(scenario.name, () => run(scenario, "memory", undefined as never));
  }
});

describe("scenarios", { concurrency: 16 }, () => {
  for (const topology of TOPOLOGIES) suite("ioredis", topology);
  suite("redis", "single");
});

// node-redis's clusters and sentinels are slow to make, and would stall the scenarios of one node.
describe("scenarios on the other drivers", { concurrency: 16, skip: NOT_FULL }, () => {
  for (const topology of TOPOLOGIES) suite("ioredis5", topology);
  suite("redis5", "single");
});
for (const driver of ["redis", "redis5"] as const) {
  for (const topology of ["sentinel", "cluster"] as const) {
    describe(`scenarios on ${driver}`, { concurrency: 2, skip: NOT_FULL }, () =>
      suite(driver, topology),
    );
  }
}
