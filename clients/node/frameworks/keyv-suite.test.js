// Keyv's own suite for stores, on Redis and in memory.

import keyvTestSuite from "@keyv/test-suite";
import Keyv from "keyv";
import * as vitest from "vitest";
import { Guard, keyvOptions, start } from "./support.js";

const { guard } = await (await start()).open();

for (const [name, it] of Object.entries({ Redis: guard, memory: Guard.inMemory() })) {
  vitest.describe(name, () => keyvTestSuite(vitest, Keyv, () => keyvOptions(it).store));
}
